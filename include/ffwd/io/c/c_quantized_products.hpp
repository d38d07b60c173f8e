// Writes a dense layer's product in C, for weights that are stored in 16 or 8 bits.
#pragma once

#include <string>

#include "ffwd/io/c/c_constants.hpp"
#include "ffwd/io/c/c_function_body.hpp"
#include "ffwd/io/c/c_value.hpp"

namespace ffwd::detail {

template <class S>
class CQuantizedProducts {
 public:
  CQuantizedProducts(CFunctionBody<S>& body, CConstants<S>& constants, CWeights format)
      : body_(body), constants_(constants), format_(format) {}

  // The size of the array `bytes`, which the function must declare.
  Index byte_count() const { return byte_count_; }

  // `x` must be addressable. Tangents are not quantized.
  CValue multiply(const CValue& x, const std::string& label, const Block<S>& weights) {
    const bool is_half = format_ == CWeights::Half;
    const QuantizedWeights<S> quantized(weights, format_);
    const std::string name = constants_.define_quantized(label, quantized, is_half);
    const std::string stored = str_cat({name, "[# * ", x.size, " + j]"});
    const std::string weight = is_half ? str_cat({"($)@_widen_half(", stored, ")"})
                               : quantized.has_input_scales
                                   ? str_cat({"($)", stored, " * ", name, "_input_scale[j]"})
                                   : "($)" + stored;
    const auto multiply_in_float = [&](std::string_view total, const Symbol& factor) {
      return add_dot_product("$", total, x.size, weight + " * " + body_.get_element(factor, "j"));
    };
    Symbol product;
    if (is_half) {
      product = multiply_in_float("sum", x.primal);
    } else {
      const Symbol scale = quantize(quantized.has_input_scales
                                        ? x.primal * body_.add_array_operand(name + "_input_scale")
                                        : x.primal,
                                    x.size);
      product =
          scale * add_dot_product("int32_t", "sum", x.size, "(int32_t)" + stored + " * bytes[j]");
    }
    const Symbol output_scale = body_.add_array_operand(name + "_output_scale");
    return {product * output_scale,
            x.tangent.is(0) ? 0 : multiply_in_float("dsum", x.tangent) * output_scale,
            weights.cols};
  }

 private:
  // Element i is the sum over j of `term`. It is computed in the loop that reads it.
  Symbol add_dot_product(std::string_view type, std::string_view name, Index count,
                         const std::string& term) {
    return body_.add_operand(
        {str_cat({type == "$" ? "" : "($)", name}), "",
         str_cat({type, " ", name, " = 0;\n",
                  format_c_loop("j", count, str_cat({name, " += ", term, ";\n"}))})});
  }

  // Fills `bytes` as Precision::Int8 does, and returns the quantization scale.
  Symbol quantize(const Symbol& x, Index size) {
    if (size > Index{1} << 17)
      throw_error({"a dense layer has ", size, " inputs; CWeights::Int8 is limited to 131072"});
    byte_count_ = max_index(byte_count_, size);
    const Symbol magnitude = body_.reduce_max(ffwd::abs(x), size, 0, true);
    const Symbol factor = body_.load_first(Symbol::blend(magnitude > 1e-35, 127 / magnitude, 0));
    // Unlike lrint, lround does not depend on the rounding mode.
    body_.append_loop(size, {{"bytes[i] = (int8_t)lround~(%)", x * factor}});
    return body_.load_first(magnitude / 127);
  }

  CFunctionBody<S>& body_;
  CConstants<S>& constants_;
  const CWeights format_;
  Index byte_count_ = 0;
};

}  // namespace ffwd::detail
