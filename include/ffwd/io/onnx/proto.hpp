// Parses an ONNX file. The field numbers are those of onnx.proto.
#pragma once

#include <deque>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <utility>
#include <vector>

#include "ffwd/io/model_file.hpp"
#include "ffwd/io/onnx/external_data.hpp"
#include "ffwd/io/onnx/graph.hpp"

namespace ffwd::detail::onnx {

inline constexpr Index max_file_bytes = (Index{1} << 31) - 1;  // the limit of protobuf
inline constexpr Index max_field_count = 1'000'000;  // protobuf fields and repeated values

// A parsed ModelProto. It holds views of `bytes`.
class File {
 public:
  // Reads external data from `directory`, or rejects it if `directory` is empty.
  File(std::string_view bytes, std::filesystem::path directory)
      : file_size_(std::ssize(bytes)),
        external_(std::move(directory), max_model_bytes - file_size_) {
    if (file_size_ > max_file_bytes)
      throw_error({"its size is ", file_size_, " bytes; the limit is ", max_file_bytes});
    check_model_signature(bytes.substr(0, 8));
    try {
      for (Reader model(bytes.data(), bytes.size()); next_field(model);) {
        if (is_message(model, 7))
          read_graph(model.get_message());
        else if (is_message(model, 8))
          read_opset(model.get_message());
        else if (is_message(model, 14))
          metadata.insert(read_pair(model.get_message()));
        else
          model.skip();
      }
    } catch (const protozero::exception&) {
      throw_error({"it is not an ONNX file, or it is truncated"});
    }
    if (outputs.empty() || opset == 0) throw_error({"it is not an ONNX file, or it is truncated"});
  }

  // Takes ownership of `bytes`, and returns a view that is valid as long as this object.
  std::string_view store(std::string bytes) { return owned_bytes_.emplace_back(std::move(bytes)); }

  // The size in bytes of the file and its external data.
  Index size() const { return file_size_ + external_.size(); }

  Index opset = 0;
  std::vector<Node> nodes;
  std::map<std::string_view, Constant> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::map<std::string_view, std::string_view> metadata;

 private:
  using Reader = protozero::pbf_reader;
  using WireType = protozero::pbf_wire_type;

  // protozero checks a wire type only by assert, so each is checked here first.
  static bool has_field(const Reader& reader, std::uint32_t tag, WireType type) {
    return reader.tag() == tag && reader.wire_type() == type;
  }
  static bool is_message(const Reader& reader, std::uint32_t tag) {
    return has_field(reader, tag, WireType::length_delimited);
  }
  static std::string_view read_string(Reader& reader) {
    const protozero::data_view view = reader.get_view();
    return {view.data(), view.size()};
  }

  // Rejects a duplicate name, since runtimes disagree on which definition applies.
  template <class T>
  static void insert_unique(std::map<std::string_view, T>& destination,
                            std::pair<std::string_view, T> entry) {
    const std::string_view name = entry.first;
    if (!destination.insert(std::move(entry)).second)
      throw_error({"it defines '", to_printable(name), "' twice"});
  }

  void count_field() {
    if (++field_count_ > max_field_count)
      throw_error({"it has more than the limit of ", max_field_count, " fields"});
  }
  bool next_field(Reader& reader) {
    count_field();
    return reader.next();
  }

  // A repeated numeric field may be packed or unpacked.
  void read_integers(Reader& reader, List<Index>& destination) {
    if (reader.wire_type() == WireType::varint) return destination.push_back(reader.get_int64());
    if (reader.wire_type() != WireType::length_delimited) return reader.skip();
    for (const std::int64_t value : reader.get_packed_int64()) {
      destination.push_back(value);
      if (&destination != &varints_) count_field();
    }
  }

  // Appends the raw little-endian bytes of a float or double field to `chunks`.
  static void read_float_bytes(Reader& reader, std::vector<std::string_view>& chunks) {
    if (reader.wire_type() == WireType::length_delimited)
      return chunks.push_back(read_string(reader));
    const char* const start = reader.data().data();
    reader.skip();
    chunks.emplace_back(start, static_cast<std::size_t>(reader.data().data() - start));
  }

  std::string_view concatenate_chunks(const std::vector<std::string_view>& chunks) {
    if (chunks.size() == 1) return chunks[0];
    std::string bytes_of_chunks;
    for (const std::string_view chunk : chunks) bytes_of_chunks += chunk;
    return store(std::move(bytes_of_chunks));
  }

  std::pair<std::string_view, std::string_view> read_pair(Reader reader) {
    std::pair<std::string_view, std::string_view> pair;
    while (next_field(reader)) {
      if (is_message(reader, 1))
        pair.first = read_string(reader);
      else if (is_message(reader, 2))
        pair.second = read_string(reader);
      else
        reader.skip();
    }
    return pair;
  }

  void read_opset(Reader reader) {
    std::string_view domain;
    Index version = 0;
    while (next_field(reader)) {
      if (is_message(reader, 1))
        domain = read_string(reader);
      else if (has_field(reader, 2, WireType::varint))
        version = reader.get_int64();
      else
        reader.skip();
    }
    if (domain.empty() || domain == "ai.onnx") opset = version;
  }

  void read_graph(Reader reader) {
    while (next_field(reader)) {
      if (is_message(reader, 1))
        nodes.push_back(read_node(reader.get_message()));
      else if (is_message(reader, 5))
        insert_unique(initializers, read_tensor(reader.get_message()));
      else if (is_message(reader, 11))
        read_value_info(reader.get_message(), inputs.emplace_back());
      else if (is_message(reader, 12))
        read_value_info(reader.get_message(), outputs.emplace_back());
      else
        reader.skip();
    }
  }

  // Descends through ValueInfo (`level` 0), Type, Tensor, Shape and Dimension (`level` 4).
  void read_value_info(Reader reader, ValueInfo& value_info, int level = 0) {
    if (level == 4) value_info.shape.push_back(0);
    while (next_field(reader)) {
      if (level == 0 && is_message(reader, 1))
        value_info.name = read_string(reader);
      else if (level == 2 && has_field(reader, 1, WireType::varint))
        value_info.data_type = DataType{reader.get_int32()};
      else if (level == 4 && has_field(reader, 1, WireType::varint))
        value_info.shape.back() = max_index(0, reader.get_int64());
      else if (level < 4 && is_message(reader, level % 2 == 0 ? 2 : 1))
        read_value_info(reader.get_message(), value_info, level + 1);
      else
        reader.skip();
    }
  }

  Node read_node(Reader reader) {
    Node node;
    while (next_field(reader)) {
      if (is_message(reader, 1))
        node.inputs.push_back(read_string(reader));
      else if (is_message(reader, 2))
        node.outputs.push_back(read_string(reader));
      else if (is_message(reader, 4))
        node.op = read_string(reader);
      else if (is_message(reader, 5))
        insert_unique(node.attributes, read_attribute(reader.get_message()));
      else if (is_message(reader, 7))
        node.domain = read_string(reader);
      else
        reader.skip();
    }
    return node;
  }

  // A proto3 writer omits a zero value, so only the `type` field shows that the value exists.
  std::pair<std::string_view, Attribute> read_attribute(Reader reader) {
    using Type = AttributeType;
    std::string_view name;
    Attribute attribute;
    std::vector<std::string_view> float_chunks;
    Type value_type = Type::undefined;
    while (next_field(reader)) {
      // The number of a value field is its AttributeType plus 1.
      const Type field_type{Index{reader.tag()} - 1};
      if (field_type >= Type::real && field_type <= Type::strings) {
        if (value_type != Type::undefined && value_type != field_type)
          throw_error({"an attribute has values of two types"});
        value_type = field_type;
      }
      if (is_message(reader, 1))
        name = read_string(reader);
      else if (field_type == Type::real || field_type == Type::reals)
        read_float_bytes(reader, float_chunks);
      else if (field_type == Type::integer || field_type == Type::integers)
        read_integers(reader, attribute.integers);
      else if (is_message(reader, 4) || is_message(reader, 9))
        attribute.strings.push_back(read_string(reader));
      else if (is_message(reader, 5))
        attribute.tensor = read_tensor(reader.get_message()).second;
      else if (has_field(reader, 20, WireType::varint))
        attribute.type = Type{reader.get_int32()};
      else
        reader.skip();
    }
    if (attribute.type == Type::undefined)
      attribute.type = value_type;  // IR version 1 has no `type` field.
    if (value_type != Type::undefined && value_type != attribute.type)
      throw_error({"attribute '", to_printable(name), "' has type ",
                   std::to_underlying(attribute.type), " but a value of type ",
                   std::to_underlying(value_type)});
    if (!float_chunks.empty()) {
      const Tensor floats{Dtype::f32, {}, concatenate_chunks(float_chunks)};
      attribute.numbers.resize(static_cast<std::size_t>(floats.count()));
      floats.read(0, floats.count(), attribute.numbers.data());
    }
    if (attribute.type == Type::real) keep_last(attribute.numbers);
    if (attribute.type == Type::integer) keep_last(attribute.integers);
    if (attribute.type == Type::string) keep_last(attribute.strings);
    return {name, std::move(attribute)};
  }

  // A singular protobuf field takes its last value, or zero if it is absent.
  template <class T>
  static void keep_last(std::vector<T>& values) {
    values = {values.empty() ? T{} : values.back()};
  }

  std::pair<std::string_view, Constant> read_tensor(Reader reader) {
    std::string_view name;
    Constant tensor;
    bool is_external = false;
    std::vector<std::string_view> chunks;
    std::map<std::string_view, std::string_view> external;
    varints_.clear();
    while (next_field(reader)) {
      if (reader.tag() == 1)
        read_integers(reader, tensor.shape);
      else if (has_field(reader, 2, WireType::varint))
        tensor.data_type = DataType{reader.get_int32()};
      else if (has_field(reader, 14, WireType::varint))
        is_external = reader.get_int32() == 1;
      else if (reader.tag() == 4 || reader.tag() == 9 || reader.tag() == 10)
        read_float_bytes(reader, chunks);
      else if (reader.tag() == 5 || reader.tag() == 7)
        read_integers(reader, varints_);
      else if (is_message(reader, 6))
        tensor.strings.push_back(read_string(reader));
      else if (is_message(reader, 8))
        name = read_string(reader);
      else if (is_message(reader, 13))
        external.insert(read_pair(reader.get_message()));
      else
        reader.skip();
    }
    tensor.type = get_storage_type(tensor.data_type);
    if (!varints_.empty()) {  // truncated to the width of the element type
      std::string bytes;
      char encoded[8];
      for (const Index value : varints_) {
        encode<std::int64_t>(value, encoded);
        bytes.append(encoded, static_cast<std::size_t>(get_element_size(tensor.type)));
      }
      chunks.push_back(store(std::move(bytes)));
    }
    if (tensor.shape.count() > 8)
      throw_error({"tensor '", to_printable(name), "' has rank ", tensor.shape.count(),
                   "; the limit is 8"});
    tensor.bytes = is_external ? external_.read(external) : concatenate_chunks(chunks);
    if (tensor.type != Dtype::other &&
        std::ssize(tensor.bytes) != count_elements(tensor.shape) * get_element_size(tensor.type)) {
      throw_error({"tensor '", to_printable(name), "' has ", tensor.bytes.size(),
                   " bytes; expected ",
                   count_elements(tensor.shape) * get_element_size(tensor.type), " for its shape"});
    }
    return {name, std::move(tensor)};
  }

  Index file_size_;
  ExternalData external_;
  std::deque<std::string> owned_bytes_;
  List<Index> varints_;  // varint-encoded values of the current tensor
  Index field_count_ = 0;
};

}  // namespace ffwd::detail::onnx
