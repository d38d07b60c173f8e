// An undecoded array from a data file.
#pragma once

#include <cstdint>
#include <string>

#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/io/bytes.hpp"
#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

// EMNIST's largest file has 547 MB.
inline constexpr Index max_array_bytes = Index{1} << 31;

enum class ElementType { u8, i8, i16, i32, i64, f32, f64 };

// Calls `visit` with a value of the C++ type of `element_type`.
template <class Visit>
auto visit_element_type(ElementType element_type, const Visit& visit) {
  switch (element_type) {
    case ElementType::u8: return visit(std::uint8_t{});
    case ElementType::i8: return visit(std::int8_t{});
    case ElementType::i16: return visit(std::int16_t{});
    case ElementType::i32: return visit(std::int32_t{});
    case ElementType::i64: return visit(std::int64_t{});
    case ElementType::f32: return visit(float{});
    default: return visit(double{});
  }
}

inline Index get_element_size(ElementType element_type) {
  return visit_element_type(element_type, [](auto value) { return Index{sizeof value}; });
}

struct RawArray {
  ElementType element_type = ElementType::u8;
  Index sample_count = 0;
  Index feature_count = 1;
  std::string bytes;
  std::endian order = std::endian::little;
};

// Writes each value of `array`, divided by `divisor`, to `destination`.
template <class S>
FFWD_NOINLINE void decode_array(const RawArray& array, S* destination, S divisor = 1) {
  const FpTrapGuard<S> fp_trap_guard;  // a double may overflow a float
  const char* const source = array.bytes.data();
  const Index count = array.sample_count * array.feature_count;
  if (array.element_type ==
      ElementType::u8) {  // a lookup table is several times as fast as division
    S values[256];
    for (int i = 0; i < 256; ++i) values[i] = static_cast<S>(i) / divisor;
    for (Index i = 0; i < count; ++i)
      destination[i] = values[static_cast<unsigned char>(source[i])];
    return;
  }
  visit_element_type(array.element_type, [&]<class T>(T) {
    for (Index i = 0; i < count; ++i) {
      const char* const address = source + i * Index{sizeof(T)};
      destination[i] =
          static_cast<S>(array.order == std::endian::big ? decode<T, std::endian::big>(address)
                                                         : decode<T>(address)) /
          divisor;
    }
  });
}

}  // namespace ffwd::detail
