// The instruction sets, and the selection of a kernel for one of them at run time.
#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "ffwd/core/compiler.hpp"
#include "ffwd/core/error.hpp"

#if FFWD_INTRINSICS && !defined(__GNUC__)
#include <immintrin.h>
#include <intrin.h>
#endif

// The instruction sets for which kernels are compiled. All source files must agree on it.
#if !defined(FFWD_ISA_LIST)
#define FFWD_ISA_LIST baseline, avx2, avx512
#endif

namespace ffwd::detail {

// Each instruction set has a namespace, with a Target that describes its registers.
template <int VectorBytes, int Registers>
struct TargetTraits {
  static constexpr int vector_bytes = VectorBytes;  // 0: one scalar of any type
  static constexpr int registers = Registers;
};

namespace portable {
struct Target : TargetTraits<0, 16> {};
}  // namespace portable

namespace baseline {
#if defined(__aarch64__)
struct Target : TargetTraits<16, 32> {};
#else
struct Target : TargetTraits<16, 16> {};
#endif
}  // namespace baseline

namespace avx2 {
struct Target : TargetTraits<32, 16> {};
}  // namespace avx2

namespace avx512 {
struct Target : TargetTraits<64, 32> {};
}  // namespace avx512

// The formats of simd/packed_lanes.hpp.
enum class LaneFormat { Bfloat16, Int16, Int8 };

enum class Isa { baseline, avx2, avx512 };
inline constexpr int isa_count = 3;
inline constexpr const char* isa_names[isa_count] = {"baseline", "avx2", "avx512"};

constexpr bool is_isa_compiled(Isa isa) {
  using enum Isa;
  for (const Isa listed : {FFWD_ISA_LIST}) {
    if (listed == isa) return true;
  }
  return false;
}

// The widest instruction set that this processor supports.
inline Isa detect_isa() {
#if FFWD_X86 || (FFWD_INTRINSICS && defined(__GNUC__))
  __builtin_cpu_init();  // A global network may be constructed before the runtime has done this.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("popcnt")) {
    const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
    return has_avx512 && FFWD_X86 != 0 ? Isa::avx512 : Isa::avx2;
  }
#elif FFWD_INTRINSICS
  int basic[4];
  int extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  constexpr int required = 1 << 12 | 1 << 23 | 1 << 27 | 1 << 28;  // FMA, POPCNT, OSXSAVE and AVX
  if ((basic[2] & required) == required && (extended[1] & 1 << 5) != 0 && (_xgetbv(0) & 6) == 6)
    return Isa::avx2;
#endif
  return Isa::baseline;
}

// The widest instruction set that the processor, FFWD_ISA_LIST and the environment variable
// FFWD_ISA all allow.
FFWD_COLD inline Isa choose_isa() {
  const char* const variable = std::getenv("FFWD_ISA");
  const std::string_view cap = variable == nullptr || *variable == 0 ? "avx512" : variable;
  int index = isa_count - 1;
  while (index >= 0 && cap != isa_names[index]) --index;
  if (index < 0) throw_error({"FFWD_ISA is '", cap, "'; expected baseline, avx2 or avx512"});
  for (; index >= 0; --index) {
    if (Isa{index} <= detect_isa() && is_isa_compiled(Isa{index})) return Isa{index};
  }
  throw_error({"FFWD_ISA_LIST has no instruction set that this processor supports and FFWD_ISA (",
               cap, ") allows"});
}

template <class S>
inline constexpr bool has_simd = std::is_same_v<S, float> || std::is_same_v<S, double>;

// Whether kernels on S are instantiated in the namespace of `Set`.
template <class S, Isa Set>
inline constexpr bool has_kernels =
    has_simd<S> && is_isa_compiled(Set) && (Set != Isa::baseline || FFWD_VECTORS != 0);

// A tag that replaces S in FFWD_SELECT_KERNEL, so that a kernel is instantiated only for the
// instruction sets that satisfy Predicate.
template <class S, bool (*Predicate)(Isa)>
struct IsaFilter {};
template <class S, bool (*Predicate)(Isa)>
inline constexpr bool has_simd<IsaFilter<S, Predicate>> = has_simd<S>;
template <class S, bool (*Predicate)(Isa), Isa Set>
inline constexpr bool has_kernels<IsaFilter<S, Predicate>, Set> =
    has_kernels<S, Set> && Predicate(Set);

// The number of S in a pack.
template <class S>
constexpr int get_lane_count(Isa isa) {
  if (!has_simd<S> || (isa == Isa::baseline && FFWD_VECTORS == 0)) return 1;
  return (16 << static_cast<int>(isa)) / int{sizeof(S)};
}

template <class S>
constexpr int get_register_count(Isa isa) {
  if (get_lane_count<S>(isa) == 1) return portable::Target::registers;
  return isa == Isa::avx512 ? avx512::Target::registers
         : isa == Isa::avx2 ? avx2::Target::registers
                            : baseline::Target::registers;
}

}  // namespace ffwd::detail

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FFWD_KERNEL_CASE(S, isa, set, ...)                                           \
  if constexpr (::ffwd::detail::has_kernels<S, ::ffwd::detail::Isa::set>) {          \
    if ((isa) == ::ffwd::detail::Isa::set) return &::ffwd::detail::set::__VA_ARGS__; \
  }
#if FFWD_X86
#define FFWD_KERNEL_CASES(S, isa, ...)          \
  FFWD_KERNEL_CASE(S, isa, avx512, __VA_ARGS__) \
  FFWD_KERNEL_CASE(S, isa, avx2, __VA_ARGS__)   \
  FFWD_KERNEL_CASE(S, isa, baseline, __VA_ARGS__)
#elif FFWD_INTRINSICS
#define FFWD_KERNEL_CASES(S, isa, ...) FFWD_KERNEL_CASE(S, isa, avx2, __VA_ARGS__)
#elif FFWD_VECTORS
#define FFWD_KERNEL_CASES(S, isa, ...) FFWD_KERNEL_CASE(S, isa, baseline, __VA_ARGS__)
#else
#define FFWD_KERNEL_CASES(S, isa, ...)
#endif

// The address of the kernel `...` as compiled for `isa`, or null if FFWD_ISA_LIST omits `isa`. S
// must be a template parameter of the enclosing function.
#define FFWD_SELECT_KERNEL(S, isa, ...)                              \
  ([&]() -> decltype(&::ffwd::detail::portable::__VA_ARGS__) {       \
    static_cast<void>(isa);                                          \
    FFWD_KERNEL_CASES(S, isa, __VA_ARGS__)                           \
    if constexpr (!::ffwd::detail::has_simd<S> || FFWD_VECTORS == 0) \
      return &::ffwd::detail::portable::__VA_ARGS__;                 \
    return nullptr;                                                  \
  }())
// NOLINTEND(bugprone-macro-parentheses)
