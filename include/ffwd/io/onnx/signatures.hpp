// The inputs, outputs and attributes that an operator may have. A node with any other is rejected,
// since ignoring it could change the result.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ffwd/io/onnx/graph.hpp"

namespace ffwd::detail::onnx {

inline constexpr std::string_view ml_domain = "ai.onnx.ml";

struct Signature {
  Index min_input_count = 1;
  Index max_input_count = 1;
  std::string_view attributes{};  // space-separated names
  Index max_output_count = 1;
  std::string_view domain{};
};

// Whether `name` is one of the space-separated `names`.
inline bool is_in_word_list(std::string_view name, std::string_view names) {
  return !name.contains(' ') && str_cat({" ", names, " "}).contains(str_cat({" ", name, " "}));
}

// For the supported operators, the name of an attribute determines its type.
inline AttributeType get_attribute_type(std::string_view name) {
  if (is_in_word_list(name,
                      "alpha beta epsilon gamma max min momentum ratio threshold value_float"))
    return AttributeType::real;
  if (is_in_word_list(name, "offset scale value_floats")) return AttributeType::reals;
  if (is_in_word_list(
          name,
          "axes classlabels_int64s consumed_inputs ends inputdimensions perm shape split "
          "starts value_ints"))
    return AttributeType::integers;
  if (is_in_word_list(name, "approximate round_mode")) return AttributeType::string;
  if (name == "classlabels_strings") return AttributeType::strings;
  return name == "value" ? AttributeType::tensor : AttributeType::integer;
}

inline void check_signature(const Node& node, const Signature& signature) {
  if ((node.domain == "ai.onnx" ? "" : node.domain) != signature.domain)
    throw_unsupported(
        node, str_cat({"is not supported in the domain '", to_printable(node.domain), "'"}));
  if (node.inputs.count() < signature.min_input_count ||
      node.inputs.count() > signature.max_input_count)
    throw_unsupported(
        node, str_cat({"has ", node.inputs.count(), " inputs; expected ", signature.min_input_count,
                       " to ", signature.max_input_count}));
  if (node.outputs.count() > signature.max_output_count)
    throw_unsupported(node, str_cat({"has ", node.outputs.count(), " outputs; expected at most ",
                                     signature.max_output_count}));
  for (const auto& [name, attribute] : node.attributes) {
    // Before opset 6 any operator could carry consumed_inputs, which is a hint about memory.
    if (name.empty() || (!is_in_word_list(name, signature.attributes) && name != "consumed_inputs"))
      throw_unsupported(
          node, str_cat({"has the attribute '", to_printable(name), "', which is not supported"}));
    if (attribute.type != get_attribute_type(name))
      throw_unsupported(node,
                        str_cat({"has a value of the wrong type for its attribute '", name, "'"}));
  }
}

}  // namespace ffwd::detail::onnx
