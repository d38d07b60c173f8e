// Reads NumPy's .npz format: a ZIP archive of .npy files, each a Python dict literal followed by
// the values.
#pragma once

#include <algorithm>
#include <string>

#include "ffwd/io/safetensors/safetensors.hpp"
#include "ffwd/io/zip/archive.hpp"

namespace ffwd::detail {

// The header is a dict such as {'descr': '<f4', 'fortran_order': False, 'shape': (3,), }. Replacing
// its quotes, parentheses, capitals and trailing commas makes it JSON.
inline Json parse_npy_header(std::string_view python) {
  std::string json;
  for (const char c : to_lowercase(python)) {
    if ((c == ')' || c == '}') && json.ends_with(',')) json.pop_back();
    if (c != ' ') json += c == '\'' ? '"' : c == '(' ? '[' : c == ')' ? ']' : c;
  }
  return parse_json(json);
}

// `code` is a NumPy type code without its byte order, such as "f4".
inline Dtype parse_numpy_type(std::string_view code) {
  return code == "f4"   ? Dtype::f32
         : code == "f8" ? Dtype::f64
         : code == "f2" ? Dtype::f16
         : code == "i4" ? Dtype::i32
         : code == "i8" ? Dtype::i64
                        : Dtype::other;
}

// Makes `array` little-endian and row-major. Copies are appended to `memory`.
inline void normalize_numpy_array(NamedTensor& array, bool is_big_endian, bool is_column_major,
                                  std::deque<std::string>& memory) {
  if (is_big_endian) {
    std::string& copy = memory.emplace_back(array.bytes);
    const Index size = get_element_size(array.type);
    for (Index i = 0; i < array.count(); ++i)
      std::reverse(copy.begin() + i * size, copy.begin() + (i + 1) * size);
    array.bytes = copy;
  }
  List<Index> strides(array.shape.size());
  for (Index i = 0, step = 1; i < strides.count() && array.count() > 0; ++i) {
    const Index axis = is_column_major ? i : strides.count() - 1 - i;
    strides[axis] = std::exchange(step, step * array.shape[axis]);
  }
  make_contiguous(array, strides, memory);
}

inline NamedTensor read_npy(std::string name, std::string_view bytes,
                            std::deque<std::string>& memory) {
  NamedTensor tensor{{}, std::move(name)};
  const std::string error_message =
      str_cat({"its array '", to_printable(tensor.name), "' is malformed"});
  if (bytes.size() < 12 || !bytes.starts_with("\x93NUMPY")) throw_error({error_message});
  const std::size_t start = bytes[6] == 1 ? 10 : 12;  // from version 2, the length has four bytes
  const std::size_t length =
      start == 10 ? decode<std::uint16_t>(&bytes[8]) : decode<std::uint32_t>(&bytes[8]);
  if (length > 10'000 || start + length > bytes.size()) throw_error({error_message});
  tensor.bytes = bytes.substr(start + length);
  bool is_big_endian = false;
  const bool is_column_major = translate_json_errors(error_message, [&] {
    const Json header = parse_npy_header(bytes.substr(start, length));
    const std::string type = header.at("descr").is_string() ? header.at("descr") : "";
    is_big_endian = type.starts_with('>');
    if (is_big_endian || type.starts_with('<')) tensor.type = parse_numpy_type(type.substr(1));
    for (const Json& size : header.at("shape")) tensor.shape.push_back(get_json_size(size));
    return header.at("fortran_order").get<bool>();
  });
  if (tensor.type == Dtype::other) return tensor;
  if (tensor.shape.count() > 8 || count_elements(tensor.shape) != tensor.count())
    throw_error({error_message});
  normalize_numpy_array(tensor, is_big_endian, is_column_major, memory);
  return tensor;
}

inline NamedTensors read_npz(ZipArchive& archive) {
  NamedTensors file{WeightsFormat::npz};
  if (archive.names().count() > max_tensor_count)
    throw_error({"it has more than the limit of ", max_tensor_count, " arrays"});
  for (const std::string& name : archive.names()) {
    const std::string_view bytes = file.memory.emplace_back(archive.read(name));
    file.tensors.push_back(read_npy(name.substr(0, name.size() - 4), bytes, file.memory));
  }
  return file;
}

}  // namespace ffwd::detail
