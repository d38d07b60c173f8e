// The weights of a dense layer as an exported C file stores them in 16 or 8 bits.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "ffwd/core/list.hpp"
#include "ffwd/kernels/gemm/equalization.hpp"

namespace ffwd {

/// How an exported file stores the weights of its dense layers.
enum class CWeights {
  Full,  ///< In the network's scalar type.
  Half,  ///< As IEEE binary16, with a scale for each output.
  Int8   ///< As 8-bit integers, with the scales of `Precision::Int8`.
};

namespace detail {

// weight(input, output) = input_scales[input] * get_value(input, output) * output_scales[output]
template <class S>
struct QuantizedWeights {
  bool has_input_scales = false;  // If not, they are all 1.
  List<S> input_scales;
  List<S> output_scales;
  List<float> values;  // output-major; each is exact in the format

  QuantizedWeights(const Block<S>& weights, CWeights format)
      : input_scales(static_cast<std::size_t>(weights.rows), 1) {
    const bool is_half = format == CWeights::Half;
    List<double> scratch(3 * static_cast<std::size_t>(weights.cols));
    if (!is_half) {
      equalize_inputs(weights, input_scales.data(), scratch.data());
      // Scales within a factor of 2 gain less than a bit, which is not worth their flash.
      const auto [lowest, highest] = std::ranges::minmax(input_scales);
      has_input_scales = highest > 2 * lowest;
      if (!has_input_scales) std::ranges::fill(input_scales, 1);
    }
    for (Index col = 0; col < weights.cols; ++col) {
      const auto equalize = [&](Index row) {
        return input_scales[row] == 0 ? 0 : weights.row(row)[col] / input_scales[row];
      };
      S max_magnitude = 0;
      for (Index row = 0; row < weights.rows; ++row)
        max_magnitude = std::fmax(max_magnitude, std::abs(equalize(row)));
      // Int8 follows Precision::Int8. For Half, a power of two loses no digit.
      const bool is_zero = max_magnitude <= static_cast<S>(1e-35);
      const S scale = is_half ? std::ldexp(S{1}, std::ilogb(max_magnitude)) : max_magnitude / 127;
      const double factor = is_zero ? 0 : is_half ? 1 / scale : 127 / max_magnitude;
      output_scales.push_back(is_zero ? 0 : scale);
      for (Index row = 0; row < weights.rows; ++row) {
        const double value = double{equalize(row)} * factor;
        values.push_back(is_half ? static_cast<float>(Eigen::half(static_cast<float>(value)))
                                 : static_cast<float>(std::nearbyint(value)));
      }
    }
  }

  S get_value(Index input, Index output) const {
    return values[output * input_scales.count() + input];
  }
};

}  // namespace detail
}  // namespace ffwd
