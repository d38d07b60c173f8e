// In-memory representation of an ONNX graph.
#pragma once

#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "ffwd/io/tensor.hpp"

namespace ffwd::detail::onnx {

using Shape = List<Index>;

// The numbers are those of TensorProto.DataType. A file may hold others.
enum class DataType : Index {
  undefined = 0,
  f32 = 1,
  i32 = 6,
  i64 = 7,
  boolean = 9,
  f16 = 10,
  f64 = 11,
  bf16 = 16
};

inline bool is_floating_point(DataType type) {
  return type == DataType::f32 || type == DataType::f64 || type == DataType::f16 ||
         type == DataType::bf16;
}

inline bool is_integer(DataType type) { return type == DataType::i32 || type == DataType::i64; }

inline Dtype get_storage_type(DataType type) {
  switch (type) {
    case DataType::f16: return Dtype::f16;
    case DataType::bf16: return Dtype::bf16;
    case DataType::f32: return Dtype::f32;
    case DataType::f64: return Dtype::f64;
    case DataType::i32: return Dtype::i32;
    case DataType::i64: return Dtype::i64;
    default: return Dtype::other;
  }
}

struct Constant : Tensor {
  DataType data_type{};  // the type in the graph; `type` is the storage type
  std::vector<std::string_view> strings{};
  bool transposed = false;      // whether `shape` is the reverse of the stored shape
  Index batch_size_index = -1;  // index of the value that is a multiple of the batch size, or -1
};

// The numbers are those of AttributeProto.AttributeType. A file may hold others.
enum class AttributeType : Index {
  undefined = 0,
  real = 1,
  integer = 2,
  string = 3,
  tensor = 4,
  reals = 6,
  integers = 7,
  strings = 8
};

// A scalar attribute is stored as a list of length 1.
struct Attribute {
  AttributeType type = AttributeType::undefined;
  List<double> numbers;
  List<Index> integers;
  std::vector<std::string_view> strings;
  Constant tensor;
};

struct Node {
  std::string_view op;
  std::string_view domain;
  List<std::string_view> inputs;
  List<std::string_view> outputs;
  std::map<std::string_view, Attribute> attributes;
  bool has_index_guard = false;  // whether remove_index_guards() rewrote this Gather

  // An omitted optional input has an empty name.
  bool has_input(Index i) const { return i < inputs.count() && !inputs[i].empty(); }

  double get_number(std::string_view name, double default_value) const {
    const List<double>& numbers = get_attribute(name).numbers;
    return numbers.empty() ? default_value : numbers[0];
  }
  Index get_integer(std::string_view name, Index default_value) const {
    const List<Index>& integers = get_attribute(name).integers;
    return integers.empty() ? default_value : integers[0];
  }
  std::string_view get_text(std::string_view name, std::string_view default_value) const {
    const std::vector<std::string_view>& strings = get_attribute(name).strings;
    return strings.empty() ? default_value : strings[0];
  }
  const Attribute& get_attribute(std::string_view name) const {
    static const Attribute empty_attribute;
    return attributes.contains(name) ? attributes.at(name) : empty_attribute;
  }
};

[[noreturn]] inline void throw_unsupported(const Node& node, std::string_view reason) {
  throw_error({"its operator ", to_printable(node.op), " ", reason});
}

// An input or an output of the graph.
struct ValueInfo {
  std::string_view name;
  DataType data_type = DataType::f32;
  Shape shape;  // a dynamic dimension is 0
};

}  // namespace ffwd::detail::onnx
