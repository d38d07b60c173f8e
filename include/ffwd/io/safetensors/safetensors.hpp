// The safetensors container: a length, a JSON header, and the tensors' bytes.
#pragma once

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "ffwd/core/buffer.hpp"
#include "ffwd/io/model_file.hpp"
#include "ffwd/io/safetensors/checksum.hpp"
#include "ffwd/io/tensor.hpp"

namespace ffwd::detail {

using Json = nlohmann::json;

inline constexpr Index max_header_bytes = Index{1} << 24;
inline constexpr std::string_view checksum_field = R"("ffwd.checksum":")";

// Runs `work`, and rethrows a JSON exception as an Error that starts with `context`.
template <class Work>
decltype(auto) translate_json_errors(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const Json::exception& error) {
    throw_error({context, " (", to_printable(error.what(), 160), ")"});
  }
}

// Checks the nesting depth before parsing, because a header of only brackets would take 70 times
// its size in memory.
inline Json parse_json(std::string_view text) {
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') is_in_string = !is_in_string;
    if (is_in_string && text[i] == '\\')
      ++i;
    else if (!is_in_string && (text[i] == ']' || text[i] == '}'))
      --depth;
    else if (!is_in_string && (text[i] == '[' || text[i] == '{') && ++depth > 16)
      throw_error({"its header is nested more deeply than the limit of 16"});
  }
  return Json::parse(text);
}

// Reads a size or an offset, and checks its range.
inline Index get_json_size(const Json& value) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > std::uint64_t{max_model_bytes})
    throw_error({"its header has the size ", to_printable(value.dump()),
                 "; expected an integer in [0, ", max_model_bytes, "]"});
  return value.get<Index>();
}

// The checksum of `header`, with the checksum's digits replaced by zeros, followed by `data`.
inline std::string compute_file_checksum(std::string header, std::string_view data) {
  const std::size_t field = header.find(checksum_field);
  if (field != header.npos) header.replace(field + checksum_field.size(), 16, 16, '0');
  return to_hex(compute_checksum(data, compute_checksum(header, 0)));
}

class Safetensors {
 public:
  // Reads one file from `in`, whose first 8 bytes were read into `start`. Leaves the stream just
  // past it.
  Safetensors(std::string_view start, std::istream& in, Index size_hint) {
    const Index length = parse_header_length(start);
    const Index size = read_header(read_stream(in, length), length);
    owned_data_ = read_stream(in, size, size_hint);
    bind_tensors(owned_data_, size);
  }

  explicit Safetensors(InputFile file)
      : Safetensors(read_stream(file.stream, 8), file.stream, file.size) {
    file.expect_end();
  }

  // Holds views of `bytes`.
  explicit Safetensors(std::string_view bytes) {
    const Index length = parse_header_length(bytes.substr(0, 8));
    const Index size =
        read_header(std::string(bytes.substr(8, static_cast<std::size_t>(length))), length);
    bind_tensors(bytes.substr(8 + header_.size()), size);
  }

  Safetensors(const Safetensors&) = delete;
  Safetensors& operator=(const Safetensors&) = delete;

  void verify_checksum() const {
    const auto stored_checksum = metadata.find("ffwd.checksum");
    if (stored_checksum == metadata.end() ||
        stored_checksum->second != compute_file_checksum(header_, data_))
      throw_error({"its checksum does not match: the file was modified or is corrupt"});
  }

  // Removes and returns a tensor, so that `tensors` holds only the unused ones.
  Tensor extract_tensor(const std::string& name) {
    const auto node = tensors.extract(name);
    if (node.empty()) throw_error({"it has no tensor '", to_printable(name), "'"});
    if (node.mapped().type == Dtype::other)
      throw_error({"tensor '", to_printable(name), "' is not F32, F64, F16 or BF16"});
    return node.mapped();
  }

  Tensor extract_tensor(const std::string& name, const List<Index>& shape) {
    Tensor tensor = extract_tensor(name);
    if (tensor.shape != shape)
      throw_error({"tensor '", to_printable(name), "' has shape ", format_shape(tensor.shape),
                   "; expected ", format_shape(shape)});
    return tensor;
  }

  Index data_bytes() const { return std::ssize(data_); }

  bool has_prefix(const std::string& prefix) const {
    const auto first = tensors.lower_bound(prefix);
    return first != tensors.end() && first->first.starts_with(prefix);
  }

  void check_all_extracted() const {
    if (!tensors.empty())
      throw_error({"tensor '", to_printable(tensors.begin()->first), "' is not used by any layer"});
  }

  std::map<std::string, std::string> metadata;
  std::map<std::string, Tensor> tensors;

 private:
  struct ByteRange {
    Index begin, end;
    Tensor* tensor;
  };

  static Index parse_header_length(std::string_view start) {
    const std::uint64_t length =
        start.size() < 8 ? UINT64_MAX : decode<std::uint64_t>(start.data());
    if (length <= std::uint64_t{max_header_bytes}) return static_cast<Index>(length);
    check_model_signature(start);
    throw_error({start.size() < 8
                     ? "it is truncated"
                     : "it is not a safetensors file, or its header is over the limit of 16 MiB"});
  }

  // Parses the header, and returns the size of the data section in bytes.
  Index read_header(std::string text, Index length) {
    if (std::ssize(text) < length) throw_error({"it is truncated in its header"});
    header_ = std::move(text);
    if (!header_.starts_with('{')) throw_error({"it is not a safetensors file"});
    translate_json_errors("its header is malformed", [&] {
      const Json header = parse_json(header_);
      for (const auto& [name, entry] : header.items()) {
        if (name == "__metadata__") {
          if (!entry.is_null()) entry.get_to(metadata);
          continue;
        }
        Tensor& tensor = tensors[name];
        const std::string type = entry.at("dtype");
        tensor.type = type == "F32"    ? Dtype::f32
                      : type == "F64"  ? Dtype::f64
                      : type == "F16"  ? Dtype::f16
                      : type == "BF16" ? Dtype::bf16
                                       : Dtype::other;
        for (const Json& size : entry.at("shape")) tensor.shape.push_back(get_json_size(size));
        ranges_.push_back({get_json_size(entry.at("data_offsets").at(0)),
                           get_json_size(entry.at("data_offsets").at(1)), &tensor});
        if (tensor.type != Dtype::other &&
            count_elements(tensor.shape) * get_element_size(tensor.type) !=
                ranges_.back().end - ranges_.back().begin) {
          throw_error({"tensor '", to_printable(name), "' has ",
                       ranges_.back().end - ranges_.back().begin, " bytes; expected ",
                       count_elements(tensor.shape) * get_element_size(tensor.type),
                       " for its shape"});
        }
      }
    });
    std::ranges::sort(ranges_, {},
                      [](const ByteRange& range) { return std::pair(range.begin, range.end); });
    Index size = 0;
    for (const ByteRange& range : ranges_) {
      if (range.begin != size || range.end < size)
        throw_error({"its tensors overlap or leave a gap at byte ", size});
      size = range.end;
    }
    return size;
  }

  void bind_tensors(std::string_view data, Index size) {
    if (std::ssize(data) < size)
      throw_error({"it is truncated: its tensors have ", data.size(), " bytes of ", size});
    if (std::ssize(data) > size) throw_error({"it has trailing bytes after its last tensor"});
    data_ = data;
    for (const ByteRange& range : ranges_)
      range.tensor->bytes = {data.data() + range.begin,
                             static_cast<std::size_t>(range.end - range.begin)};
  }

  std::string header_;
  std::string owned_data_;
  std::string_view data_;
  std::vector<ByteRange> ranges_;
};

template <class S>
class SafetensorsWriter {
 public:
  std::map<std::string, std::string> metadata;

  // `block` has a row per input. It is stored as in PyTorch: outputs × inputs.
  void add_matrix(std::string name, const Block<S>& block) {
    entries_.push_back({std::move(name), block, {block.cols, block.rows}});
  }
  // The same for an embedding table, which PyTorch stores with a row per index.
  void add_table(std::string name, const Block<S>& block) {
    entries_.push_back({std::move(name), block, {block.rows, block.cols}, false});
  }
  void add_vector(std::string name, const S* values, Index size) {
    entries_.push_back({std::move(name), {const_cast<S*>(values), 1, size, size}, {size}});
  }

  // Holds a view of `values`. They are written first, which keeps every tensor aligned.
  void add_doubles(const std::string& name, std::vector<double>& values) {
    doubles_ = {name, {values.data(), 1, std::ssize(values), 0}};
  }

  // Adds a tensor of type U8. These are written last.
  void add_bytes(std::string name, std::string bytes) {
    byte_tensors_.emplace_back(std::move(name), std::move(bytes));
  }

  void write(std::ostream& out) {
    metadata["ffwd.checksum"] = to_hex(0);
    Json json{{"__metadata__", metadata}};
    Index size = 8 * doubles_.second.cols;
    if (!doubles_.first.empty())
      json[doubles_.first] = {
          {"dtype", "F64"}, {"shape", {doubles_.second.cols}}, {"data_offsets", {0, size}}};
    for (Entry& entry : entries_) {
      entry.offset = std::exchange(size, size + count_elements(entry.shape) * Index{sizeof(S)});
      json[entry.name] = {{"dtype", sizeof(S) == 4 ? "F32" : "F64"},
                          {"shape", std::vector<Index>(entry.shape)},
                          {"data_offsets", {entry.offset, size}}};
    }
    const Index bytes_offset = size;
    for (const auto& [name, values] : byte_tensors_) {
      const Index offset = std::exchange(size, size + std::ssize(values));
      json[name] = {{"dtype", "U8"}, {"shape", {values.size()}}, {"data_offsets", {offset, size}}};
    }
    std::string header =
        translate_json_errors("names and notes must be UTF-8", [&] { return json.dump(); });
    header.resize(static_cast<std::size_t>(round_up(std::ssize(header), 8)), ' ');
    if (std::ssize(header) > max_header_bytes || size > max_model_bytes)
      throw_error(
          {"the model is too large to be loaded again: the limits are 16 MiB of names and notes, "
           "and 16 GiB of tensors"});

    const Buffer<char> data(size);
    write_block(doubles_.second, false, data.data());
    for (const Entry& entry : entries_)
      write_block(entry.values, entry.is_transposed, data.data() + entry.offset);
    for (char* next = data.data() + bytes_offset; const auto& tensor : byte_tensors_)
      next = std::ranges::copy(tensor.second, next).out;
    const std::string_view bytes(data.data(), static_cast<std::size_t>(size));
    header.replace(header.find(checksum_field) + checksum_field.size(), 16,
                   compute_file_checksum(header, bytes));
    char length[8];
    encode<std::uint64_t>(header.size(), length);
    out.write(length, 8).write(header.data(), std::ssize(header)).write(bytes.data(), size);
  }

 private:
  struct Entry {
    std::string name;
    Block<S> values;
    List<Index> shape;
    bool is_transposed = true;
    Index offset = 0;
  };
  std::vector<Entry> entries_;
  std::vector<std::pair<std::string, std::string>> byte_tensors_;
  std::pair<std::string, Block<double>> doubles_;
};

}  // namespace ffwd::detail
