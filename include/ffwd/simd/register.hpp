// An AVX2 register with the operators of GCC's vector extensions, from intrinsics alone. It is what
// a pack is made of under a compiler that lacks those extensions, such as MSVC.
#pragma once

#include "ffwd/core/scalar.hpp"

#if FFWD_INTRINSICS
#include <immintrin.h>

FFWD_BEGIN_AVX2
namespace ffwd::detail {

template <class T>
struct Intrinsic {
  using Type = __m256i;
};
template <>
struct Intrinsic<float> {
  using Type = __m256;
};
template <>
struct Intrinsic<double> {
  using Type = __m256d;
};

// T is float, double, or an integer of their sizes. A conversion keeps the bits.
template <class T>
struct Register {
  static constexpr bool is_real = std::is_floating_point_v<T>;
  static constexpr bool is_32_bit = sizeof(T) == 4;
  using Signed = Register<std::make_signed_t<Bits<T>>>;

  typename Intrinsic<T>::Type value;

  Register() = default;
  Register(__m256i bits) {
    if constexpr (!is_real) value = bits;
    if constexpr (is_real && is_32_bit) value = _mm256_castsi256_ps(bits);
    if constexpr (is_real && !is_32_bit) value = _mm256_castsi256_pd(bits);
  }
  Register(__m256 x) {
    if constexpr (is_real && is_32_bit)
      value = x;
    else
      *this = _mm256_castps_si256(x);
  }
  Register(__m256d x) {
    if constexpr (is_real && !is_32_bit)
      value = x;
    else
      *this = _mm256_castpd_si256(x);
  }
  template <class Other>
  explicit Register(const Register<Other>& other) : Register(other.value) {}

  operator __m256() const { return Register<float>(value).value; }
  operator __m256d() const { return Register<double>(value).value; }
  operator __m256i() const { return Register<Bits<T>>(value).value; }

  static Register all(T x) {
    if constexpr (is_real && is_32_bit) return _mm256_set1_ps(x);
    if constexpr (is_real && !is_32_bit) return _mm256_set1_pd(x);
    if constexpr (!is_real && is_32_bit) return _mm256_set1_epi32(static_cast<int>(x));
    if constexpr (!is_real && !is_32_bit) return _mm256_set1_epi64x(static_cast<long long>(x));
  }
  static Register load(const T* from) {
    if constexpr (!is_real) return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    if constexpr (is_real && is_32_bit) return _mm256_loadu_ps(from);
    if constexpr (is_real && !is_32_bit) return _mm256_loadu_pd(from);
  }
  void store(T* to) const {
    if constexpr (!is_real) _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), value);
    if constexpr (is_real && is_32_bit) _mm256_storeu_ps(to, value);
    if constexpr (is_real && !is_32_bit) _mm256_storeu_pd(to, value);
  }
  T operator[](int lane) const {
    T lanes[32 / sizeof(T)];
    store(lanes);
    return lanes[lane];
  }

#define FFWD_OPERATOR(op, name)                                          \
  Register operator op(const Register& b) const                          \
    requires is_real                                                     \
  {                                                                      \
    if constexpr (is_32_bit) return _mm256_##name##_ps(value, b.value);  \
    if constexpr (!is_32_bit) return _mm256_##name##_pd(value, b.value); \
  }
  FFWD_OPERATOR(+, add)
  FFWD_OPERATOR(-, sub)
  FFWD_OPERATOR(*, mul)
  FFWD_OPERATOR(/, div)
#undef FFWD_OPERATOR
  Register operator-() const { return *this ^ all(T(-0.0)); }

#define FFWD_COMPARISON(op, predicate)                                         \
  Signed operator op(const Register& b) const                                  \
    requires is_real                                                           \
  {                                                                            \
    if constexpr (is_32_bit) return _mm256_cmp_ps(value, b.value, predicate);  \
    if constexpr (!is_32_bit) return _mm256_cmp_pd(value, b.value, predicate); \
  }
  FFWD_COMPARISON(<, _CMP_LT_OQ)
  FFWD_COMPARISON(>, _CMP_GT_OQ)
  FFWD_COMPARISON(<=, _CMP_LE_OQ)
  FFWD_COMPARISON(>=, _CMP_GE_OQ)
  FFWD_COMPARISON(==, _CMP_EQ_OQ)
  FFWD_COMPARISON(!=, _CMP_NEQ_UQ)
#undef FFWD_COMPARISON

  // For integers. Only signed ones are ordered, and only unsigned ones shifted.
  Register operator+(const Register& b) const
    requires(!is_real)
  {
    return is_32_bit ? _mm256_add_epi32(value, b.value) : _mm256_add_epi64(value, b.value);
  }
  Register operator-(const Register& b) const
    requires(!is_real)
  {
    return is_32_bit ? _mm256_sub_epi32(value, b.value) : _mm256_sub_epi64(value, b.value);
  }
  Register operator*(const Register& b) const
    requires(!is_real)
  {
    if constexpr (is_32_bit) return _mm256_mullo_epi32(value, b.value);
    const Register cross_terms = Register(_mm256_mul_epu32((*this >> 32).value, b.value)) +
                                 Register(_mm256_mul_epu32(value, (b >> 32).value));
    return Register(_mm256_mul_epu32(value, b.value)) + (cross_terms << 32);
  }
  Signed operator>(const Register& b) const
    requires(!is_real && std::is_signed_v<T>)
  {
    return is_32_bit ? _mm256_cmpgt_epi32(value, b.value) : _mm256_cmpgt_epi64(value, b.value);
  }
  Signed operator<(const Register& b) const
    requires(!is_real)
  {
    return b > *this;
  }
  Register operator<<(int count) const {
    return is_32_bit ? _mm256_slli_epi32(value, count) : _mm256_slli_epi64(value, count);
  }
  Register operator>>(int count) const
    requires std::is_unsigned_v<T>
  {
    return is_32_bit ? _mm256_srli_epi32(value, count) : _mm256_srli_epi64(value, count);
  }
  Register operator&(const Register& b) const { return _mm256_and_si256(*this, b); }
  Register operator|(const Register& b) const { return _mm256_or_si256(*this, b); }
  Register operator^(const Register& b) const { return _mm256_xor_si256(*this, b); }
  Register operator~() const { return _mm256_xor_si256(*this, _mm256_set1_epi32(-1)); }

  // A condition has all of a lane's bits set, or none.
  static Register blend(const Signed& condition, const Register& if_true,
                        const Register& if_false) {
    if constexpr (is_32_bit) return _mm256_blendv_ps(if_false, if_true, condition);
    if constexpr (!is_32_bit) return _mm256_blendv_pd(if_false, if_true, condition);
  }

  // Selects lanes, by index, from the concatenation of this register and `b`.
  template <int... Lane>
  Register shuffled(const Register& b) const {
    constexpr int lanes = sizeof...(Lane);
    constexpr int from_b = [] {
      int bits = 0;
      for (int i = 0; const int lane : {Lane...}) bits |= (lane / lanes) << i++;
      return bits;
    }();
    const Register x = permuted<(Lane < lanes ? Lane : -1)...>();
    const Register y = b.template permuted<(Lane - lanes)...>();
    if constexpr (is_32_bit) return _mm256_blend_ps(x, y, from_b);
    if constexpr (!is_32_bit) return _mm256_blend_pd(x, y, from_b);
  }

  // A lane whose index is negative may take any value.
  template <int... Lane>
  Register permuted() const {
    struct WordIndices {
      int indices[8] = {};
      bool is_permuted = false;
    };
    static constexpr WordIndices word_indices = [] {
      constexpr int words_per_lane = 8 / sizeof...(Lane);
      WordIndices result;
      for (int i = 0; const int lane : {Lane...}) {
        for (int word = 0; word < words_per_lane; ++word, ++i) {
          result.indices[i] = lane < 0 ? i : lane * words_per_lane + word;
          result.is_permuted |= result.indices[i] != i;
        }
      }
      return result;
    }();
    if constexpr (!word_indices.is_permuted) return *this;
    return _mm256_permutevar8x32_ps(*this, Register<int>::load(word_indices.indices));
  }
};

template <class S>
struct Native<S, 32> {
  using Type = Register<S>;
  using Unaligned = void;
  using Comparison = typename Register<S>::Signed;
};

}  // namespace ffwd::detail
FFWD_END_TARGET
#endif
