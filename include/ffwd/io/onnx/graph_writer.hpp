// Serializes the nodes, constants, inputs and outputs of an ONNX graph. The field numbers and the
// data type codes are those of onnx.proto.
#pragma once

#include <cmath>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <variant>
#include <vector>

#include "ffwd/io/tensor.hpp"
#include "ffwd/kernels/elementwise.hpp"

namespace ffwd::detail::onnx {

template <class S>
class GraphWriter {
 public:
  using Name = std::string;
  using Attributes = std::vector<std::pair<Name, std::variant<double, Index, std::vector<Index>>>>;
  static constexpr Index element_type = sizeof(S) == 4 ? 1 : 11;
  static constexpr Index int64_type = 7;

  explicit GraphWriter(protozero::pbf_writer& graph) : graph_(graph) {
    graph_.add_string(2, "ffwd");
  }

  // Returns the name of its output.
  Name add_node(const char* op, const std::vector<Name>& inputs, const Attributes& attributes = {},
                Name output = "") {
    if (output.empty()) output = str_cat({op, "_", name_count_++});
    Writer out(graph_, 1);
    for (const Name& input : inputs) out.add_string(1, input);
    out.add_string(2, output);
    out.add_string(4, op);
    for (const auto& [key, value] : attributes) {
      Writer attribute(out, 5);
      attribute.add_string(1, key);
      if (const auto* real = std::get_if<0>(&value))
        attribute.add_float(2, static_cast<float>(*real));
      if (const auto* integer = std::get_if<1>(&value)) attribute.add_int64(3, *integer);
      if (const auto* list = std::get_if<2>(&value)) {
        for (const Index integer : *list) attribute.add_int64(8, integer);
      }
      constexpr int types[] = {1, 2, 7};  // FLOAT, INT and INTS
      attribute.add_int32(20, types[value.index()]);
    }
    return output;
  }

  template <class T>
  Name add_constant(const Block<T>& values, const std::vector<Index>& shape) {
    Name name = str_cat({"constant_", name_count_++});
    std::string bytes(sizeof(T) * static_cast<std::size_t>(values.rows * values.cols), '\0');
    write_block(values, false, bytes.data());
    Writer out(graph_, 5);
    for (const Index size : shape) out.add_int64(1, size);
    out.add_int32(2, std::same_as<T, S> ? element_type : int64_type);
    out.add_string(8, name);
    out.add_bytes(9, bytes);
    return name;
  }

  Name add_scalar(double value) {
    S rounded = std::isfinite(value) ? clamp_to_finite<S>(value) : static_cast<S>(value);
    return add_constant<S>({&rounded, 1, 1, 1}, {});
  }

  Name add_integer(std::int64_t value) { return add_constant<std::int64_t>({&value, 1, 1, 1}, {}); }

  Name add_integers(const std::vector<Index>& values) {
    List<std::int64_t> row(values.begin(), values.end());
    return add_constant<std::int64_t>({row.data(), 1, row.count(), row.count()}, {row.count()});
  }

  void add_value_info(std::uint32_t field, const char* name, Index width) {
    Writer info(graph_, field);
    info.add_string(1, name);
    Writer type(info, 2);
    Writer tensor_type(type, 1);
    tensor_type.add_int32(1, element_type);
    Writer shape(tensor_type, 2);
    Writer(shape, 1).add_string(2, "batch");
    Writer(shape, 1).add_int64(1, width);
  }

 private:
  using Writer = protozero::pbf_writer;

  Writer& graph_;
  Index name_count_ = 0;
};

}  // namespace ffwd::detail::onnx
