// Pack<S>: one register of scalars, with the operators of a scalar. Included once for each
// instruction set by pack.hpp.

template <class S>
struct Pack;

// The result of a comparison: one boolean per lane.
template <class S>
struct alignas(Target::vector_bytes + (Target::vector_bytes == 0 ? 1 : 0)) Mask {
  using Raw = Native<S, Target::vector_bytes>::Comparison;
  using Values = Pack<S>;
  Raw raw;

  template <class Result>
  FFWD_INLINE explicit Mask(const Result& result) : raw((Raw)result) {}
  FFWD_INLINE Mask(const Mask& other) : raw(other.raw) {}  // NOLINT: as in Pack
  FFWD_INLINE Mask operator&&(const Mask& other) const { return Mask(raw & other.raw); }
  FFWD_INLINE Mask operator||(const Mask& other) const { return Mask(raw | other.raw); }
  FFWD_INLINE Mask operator!() const {
    if constexpr (Target::vector_bytes == 0)
      return Mask(!raw);
    else
      return Mask(~raw);
  }
};

template <class S>
struct alignas(Target::vector_bytes == 0 ? alignof(S) : Target::vector_bytes) Pack : PackBase {
  using Scalar = S;
  using Raw = Native<S, Target::vector_bytes>::Type;
  using Unaligned = Native<S, Target::vector_bytes>::Unaligned;
  using Condition = Mask<S>;
  using Integers = Pack<Bits<S>>;
  static constexpr int lanes =
      Target::vector_bytes == 0 ? 1 : Target::vector_bytes / int{sizeof(S)};

  static constexpr bool is_built_in = !std::is_class_v<Raw>;  // and not from register.hpp

  Raw raw;

  FFWD_INLINE Pack() : raw() {}
  FFWD_INLINE explicit Pack(PackBase /*uninitialized*/) {}

  // Not `= default`: a user-provided copy passes the pack in memory, so that functions
  // compiled for different instruction sets agree on how to pass it when they are not inlined.
  FFWD_INLINE Pack(const Pack& other) : PackBase(), raw(other.raw) {}  // NOLINT
  FFWD_INLINE Pack& operator=(const Pack& other) {                     // NOLINT
    raw = other.raw;
    return *this;
  }

  template <Arithmetic Number>
  FFWD_INLINE Pack(Number number) {
    if constexpr (is_built_in)
      raw = static_cast<S>(number) - Raw{};
    else
      raw = Raw::all(static_cast<S>(number));
  }

  // The pack with the same bits as a native vector.
  template <class Vector>
  FFWD_INLINE static Pack from_raw(const Vector& vector) {
    Pack pack;
    pack.raw = (Raw)vector;
    return pack;
  }

  FFWD_INLINE static Pack load(const S* from) {
    Pack pack;
    if constexpr (is_built_in)
      pack.raw = *reinterpret_cast<const Unaligned*>(from);
    else
      pack.raw = Raw::load(from);
    return pack;
  }
  FFWD_INLINE void store(S* to) const {
    if constexpr (is_built_in)
      *reinterpret_cast<Unaligned*>(to) = raw;
    else
      raw.store(to);
  }

  // 0, 1, 2, ...
  FFWD_INLINE static Pack iota() {
    static constexpr S numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(numbers);
  }

  FFWD_INLINE Integers bits() const { return Integers::from_raw(raw); }

  FFWD_INLINE static Pack blend(const Condition& condition, const Pack& if_true,
                                const Pack& if_false) {
    if constexpr (is_built_in)
      return from_raw(condition.raw ? if_true.raw : if_false.raw);
    else
      return from_raw(Raw::blend(condition.raw, if_true.raw, if_false.raw));
  }

  FFWD_INLINE Pack operator+() const { return *this; }
  FFWD_INLINE Pack operator-() const { return from_raw(-raw); }
  FFWD_INLINE Pack operator+(const Pack& b) const { return from_raw(raw + b.raw); }
  FFWD_INLINE Pack operator-(const Pack& b) const { return from_raw(raw - b.raw); }
  FFWD_INLINE Pack operator*(const Pack& b) const { return from_raw(raw * b.raw); }
  FFWD_INLINE Pack operator/(const Pack& b) const { return from_raw(raw / b.raw); }
  FFWD_INLINE Pack& operator+=(const Pack& b) { return *this = *this + b; }
  FFWD_INLINE Pack& operator-=(const Pack& b) { return *this = *this - b; }
  FFWD_INLINE Pack& operator*=(const Pack& b) { return *this = *this * b; }
  FFWD_INLINE Pack& operator/=(const Pack& b) { return *this = *this / b; }

  FFWD_INLINE Condition operator<(const Pack& b) const { return Condition(raw < b.raw); }
  FFWD_INLINE Condition operator>(const Pack& b) const { return Condition(raw > b.raw); }
  FFWD_INLINE Condition operator<=(const Pack& b) const { return Condition(raw <= b.raw); }
  FFWD_INLINE Condition operator>=(const Pack& b) const { return Condition(raw >= b.raw); }
  FFWD_INLINE Condition operator==(const Pack& b) const { return Condition(raw == b.raw); }
  FFWD_INLINE Condition operator!=(const Pack& b) const { return Condition(raw != b.raw); }

  // For packs of integers.
  FFWD_INLINE Pack operator&(const Pack& b) const { return from_raw(raw & b.raw); }
  FFWD_INLINE Pack operator^(const Pack& b) const { return from_raw(raw ^ b.raw); }
  FFWD_INLINE Pack operator|(const Pack& b) const { return from_raw(raw | b.raw); }
  FFWD_INLINE Pack operator<<(int count) const { return from_raw(raw << count); }
  FFWD_INLINE Pack operator>>(int count) const { return from_raw(raw >> count); }
};
