// Writes small ONNX files, as an exporter would.
#pragma once

#include <map>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <variant>
#include <vector>

#include "support/support.hpp"

namespace test {

// The graph's input is "x", and its output is the first output of the last node.
class Graph {
 public:
  using Attributes = std::map<std::string, std::variant<int, float, std::vector<int>>>;

  int opset = 13;
  int input_type = 1;                  // 1 is float, and 7 is int64.
  std::vector<int> input_shape{0, 2};  // 0 stands for a batch of any size.

  // Adds an initializer, and returns its name.
  std::string constant(const std::vector<float>& values, const std::vector<int>& shape,
                       const std::string& location = "") {
    protozero::pbf_writer graph(bytes_);
    protozero::pbf_writer tensor(graph, 5);
    for (const int size : shape) tensor.add_int64(1, size);
    tensor.add_int32(2, 1);
    tensor.add_packed_float(4, values.begin(), values.end());
    tensor.add_string(8, "c" + std::to_string(++name_count_));
    if (!location.empty()) {
      tensor.add_int32(14, 1);
      protozero::pbf_writer entry(tensor, 13);
      entry.add_string(1, "location");
      entry.add_string(2, location);
    }
    return "c" + std::to_string(name_count_);
  }

  std::string number(float value) { return constant({value}, {}); }

  std::string integers(const std::vector<int>& values) {
    return node("Constant", {}, {{"value_ints", values}});
  }

  // As in proto3, an attribute's value is left out if it is zero.
  std::string node(const std::string& op, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {}, int outputs = 1) {
    protozero::pbf_writer graph(bytes_);
    protozero::pbf_writer out(graph, 1);
    for (const std::string& input : inputs) out.add_string(1, input);
    out.add_string(2, last_output_ = "n" + std::to_string(++name_count_));
    for (int i = 1; i < outputs; ++i) out.add_string(2, "n" + std::to_string(++name_count_));
    out.add_string(4, op);
    for (const auto& [name, value] : attributes) {
      protozero::pbf_writer attribute(out, 5);
      attribute.add_string(1, name);
      if (const auto* const integer = std::get_if<int>(&value)) {
        if (*integer != 0) attribute.add_int64(3, *integer);
        attribute.add_int32(20, 2);
      } else if (const auto* const real = std::get_if<float>(&value)) {
        if (*real != 0) attribute.add_float(2, *real);
        attribute.add_int32(20, 1);
      } else {
        for (const int element : std::get<std::vector<int>>(value)) attribute.add_int64(8, element);
        attribute.add_int32(20, 7);
      }
    }
    return last_output_;
  }

  std::vector<char> file() const {
    using Writer = protozero::pbf_writer;
    std::string graph_bytes = bytes_;
    Writer graph(graph_bytes);
    Writer(graph, 12).add_string(1, last_output_);
    {
      Writer input(graph, 11);
      input.add_string(1, "x");
      Writer type(input, 2);
      Writer tensor(type, 1);
      tensor.add_int32(1, input_type);
      Writer shape(tensor, 2);
      for (const int size : input_shape) {
        Writer dimension(shape, 1);
        size == 0 ? dimension.add_string(2, "batch") : dimension.add_int64(1, size);
      }
    }
    std::string bytes;
    Writer model(bytes);
    model.add_message(7, graph_bytes);
    Writer(model, 8).add_int64(2, opset);
    return {bytes.begin(), bytes.end()};
  }

 private:
  std::string bytes_;
  std::string last_output_;
  int name_count_ = 0;
};

// A tensor of a graph. Arithmetic on it adds nodes, so that a test can write a formula.
struct GraphValue {
  Graph* graph;
  std::string name;

  GraphValue number(float value) const { return {graph, graph->number(value)}; }
  GraphValue integers(const std::vector<int>& values) const {
    return {graph, graph->integers(values)};
  }

  // Applies an operator, of which this tensor is the first input.
  GraphValue operator()(const std::string& op, const std::vector<GraphValue>& others = {},
                        const Graph::Attributes& attributes = {}, int outputs = 1) const {
    std::vector<std::string> inputs{name};
    for (const GraphValue& other : others) inputs.push_back(other.name);
    return {graph, graph->node(op, inputs, attributes, outputs)};
  }
  GraphValue operator()(const std::string& op, float other) const {
    return (*this)(op, {number(other)});
  }

  GraphValue operator+(const GraphValue& other) const { return (*this)("Add", {other}); }
  GraphValue operator-(const GraphValue& other) const { return (*this)("Sub", {other}); }
  GraphValue operator*(const GraphValue& other) const { return (*this)("Mul", {other}); }
  GraphValue operator+(float other) const { return (*this)("Add", other); }
  GraphValue operator*(float other) const { return (*this)("Mul", other); }
};

}  // namespace test
