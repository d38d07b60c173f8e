// The constant arrays of an exported C file.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cstdint>
#include <set>
#include <string>

#include "ffwd/core/list.hpp"
#include "ffwd/io/c/c_syntax.hpp"
#include "ffwd/io/c/quantized_weights.hpp"

namespace ffwd::detail {

// Each define_* function defines an array, unless one has the same `label`, and returns its name.
template <class S>
class CConstants {
 public:
  // Row-major, which for weights is input-major.
  std::string define_scalars(const std::string& label, const RowGatherView<S>& values) {
    return define_array("$", label, values.rows * values.cols, [&](Index i) {
      return format_c_number<S>(*values.matrix.at(i / values.cols, i % values.cols));
    });
  }

  std::string define_indices(const std::string& label, const List<Index>& values) {
    const bool fits_16_bits = *std::ranges::max_element(values) <= 0xFFFF;
    return define_array(fits_16_bits ? "unsigned short" : "long", label, values.count(),
                        [&](Index i) { return str_cat({values[i]}); });
  }

  // Output-major. Also defines <name>_output_scale and any <name>_input_scale.
  std::string define_quantized(const std::string& label, const QuantizedWeights<S>& quantized,
                               bool is_half) {
    define_scalars(label + "_output_scale",
                   {{quantized.output_scales.data(), 0}, 1, quantized.output_scales.count()});
    if (quantized.has_input_scales)
      define_scalars(label + "_input_scale",
                     {{quantized.input_scales.data(), 0}, 1, quantized.input_scales.count()});
    return define_array(
        is_half ? "uint16_t" : "int8_t", label, quantized.values.count(), [&](Index i) {
          const float value = quantized.values[i];
          return is_half ? str_cat({Eigen::numext::bit_cast<std::uint16_t>(Eigen::half(value))})
                         : str_cat({static_cast<int>(value)});
        });
  }

  const std::string& text() const { return text_; }

 private:
  template <class FormatElement>
  std::string define_array(std::string_view type, const std::string& label, Index size,
                           const FormatElement& format_element) {
    if (!labels_.insert(label).second) return "@_" + label;
    text_ += str_cat({"static const ", type, " @_", label, "[", size, "] = {"});
    for (Index i = 0; i < size; ++i)
      text_ += (i % (type == "$" ? 6 : 14) == 0 ? "\n  " : " ") + format_element(i) + ',';
    text_ += "\n};\n\n";
    return "@_" + label;
  }

  std::set<std::string> labels_;
  std::string text_;
};

}  // namespace ffwd::detail
