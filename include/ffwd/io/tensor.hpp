// A tensor as safetensors and ONNX store it: little-endian values in row-major order.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "ffwd/core/error.hpp"
#include "ffwd/core/list.hpp"
#include "ffwd/io/bytes.hpp"
#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

enum class Dtype { f16, bf16, f32, f64, i32, i64, other };

constexpr Index get_element_size(Dtype type) {
  return type == Dtype::f16 || type == Dtype::bf16  ? 2
         : type == Dtype::f32 || type == Dtype::i32 ? 4
                                                    : 8;
}

constexpr bool is_floating_point(Dtype type) { return type <= Dtype::f64; }

// The product of the dimensions. Throws if one is negative or the product exceeds 2^40.
inline Index count_elements(const List<Index>& shape) {
  Index count = 1;
  for (const Index size : shape) {
    if (size < 0 || (size > 0 && count > (Index{1} << 40) / size))
      throw_error({"a tensor has a dimension of ", size,
                   "; expected non-negative dimensions whose product is at most 2^40"});
    count *= size;
  }
  return count;
}

// Formats a shape as "[8 x 6]".
inline std::string format_shape(const List<Index>& shape) {
  std::string text = "[";
  for (Index axis = 0; axis < min_index(shape.count(), 8); ++axis)
    text += str_cat({axis == 0 ? "" : " x ", shape[axis]});
  return text + "]";
}

struct Tensor {
  Dtype type = Dtype::other;
  List<Index> shape;
  std::string_view bytes;

  Index count() const { return std::ssize(bytes) / get_element_size(type); }

  template <class S>
  void read(Index first, Index count, S* destination) const {
    const char* const source = bytes.data() + first * get_element_size(type);
    const auto convert_all = [&]<class Stored>(Stored, const auto& convert) {
      if constexpr (std::same_as<Stored, S> && std::endian::native == std::endian::little) {
        if (count > 0)
          std::memcpy(destination, source, sizeof(S) * static_cast<std::size_t>(count));
      } else {
        for (Index i = 0; i < count; ++i)
          destination[i] =
              static_cast<S>(convert(decode<Stored>(source + i * Index{sizeof(Stored)})));
      }
    };
    const auto identity = [](auto value) { return value; };
    switch (type) {
      case Dtype::f16:
        return convert_all(std::uint16_t{}, [](std::uint16_t bits) {
          return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(bits));
        });
      case Dtype::bf16:
        return convert_all(std::uint16_t{}, [](std::uint16_t bits) {
          return static_cast<float>(Eigen::numext::bit_cast<Eigen::bfloat16>(bits));
        });
      case Dtype::f32: return convert_all(float{}, identity);
      case Dtype::f64: return convert_all(double{}, identity);
      case Dtype::i32: return convert_all(std::int32_t{}, identity);
      case Dtype::i64: return convert_all(std::int64_t{}, identity);
      default:
        throw_error(
            {"a tensor has an unsupported data type; expected F16, BF16, F32, F64, I32 or I64"});
    }
  }

  // Fills `destination` from a tensor of the same shape or, if `transposed` is true, of the
  // transposed shape.
  template <class S>
  void read(const Block<S>& destination, bool transposed) const {
    for (Index row = 0; !transposed && row < destination.rows; ++row)
      read(row * destination.cols, destination.cols, destination.row(row));
    constexpr Index tile_cols = 2 * cache_line_elements<S>;
    constexpr Index tile_rows = 112;
    S tile[tile_cols][tile_rows];
    for (Index col = 0; transposed && col < destination.cols; col += tile_cols) {
      for (Index row = 0; row < destination.rows; row += tile_rows) {
        const Block<S> part =
            destination.slice(row, col, min_index(tile_rows, destination.rows - row),
                              min_index(tile_cols, destination.cols - col));
        for (Index j = 0; j < part.cols; ++j)
          read((col + j) * destination.rows + row, part.rows, tile[j]);
        for (Index i = 0; i < part.rows; ++i) {
          FFWD_UNROLL
          for (Index j = 0; j < part.cols; ++j) part.row(i)[j] = tile[j][i];
        }
      }
    }
  }
};

// The inverse of Tensor::read.
template <class S>
void write_block(const Block<S>& source, bool transposed, char* destination) {
  // Columns per pass, so that source and destination stay in the cache.
  constexpr Index band_width = cache_line_elements<S>;
  for (Index first = 0; first < source.cols; first += transposed ? band_width : source.cols) {
    const Index end = transposed ? min_index(first + band_width, source.cols) : source.cols;
    for (Index row = 0; row < source.rows; ++row) {
      for (Index col = first; col < end; ++col) {
        encode(source.row(row)[col],
               destination + Index{sizeof(S)} *
                                 (transposed ? col * source.rows + row : row * source.cols + col));
      }
    }
  }
}

}  // namespace ffwd::detail
