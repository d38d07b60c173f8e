// Reads the members of a ZIP archive with libzip.
#pragma once

#include <zip.h>

#include <memory>
#include <string>

#include "ffwd/io/model_file.hpp"
#include "ffwd/io/weights/named_tensors.hpp"

namespace ffwd::detail {

// Holds a view of `bytes`.
class ZipArchive {
 public:
  ZipArchive(std::string_view bytes, ExpansionLimit expansion_limit) : limit(expansion_limit) {
    zip_source_t* const source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
    if (source != nullptr) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (!archive_) {
      zip_source_free(source);
      throw_error({"it is a ZIP archive that is truncated or corrupt"});
    }
    const zip_int64_t count = zip_get_num_entries(archive_.get(), 0);
    if (count > 5 * max_tensor_count)
      throw_error({"it has ", count, " members, more than the limit of ", 5 * max_tensor_count});
    for (zip_int64_t i = 0; i < count; ++i) {
      const char* const name = zip_get_name(archive_.get(), static_cast<zip_uint64_t>(i), 0);
      names_.emplace_back(name == nullptr ? "" : name);
    }
  }

  const List<std::string>& names() const { return names_; }
  bool contains(const std::string& name) const {
    return zip_name_locate(archive_.get(), name.c_str(), 0) >= 0;
  }

  std::string read(const std::string& name) {
    zip_stat_t member_info;
    if (zip_stat(archive_.get(), name.c_str(), 0, &member_info) != 0)
      throw_error({"it has no member '", to_printable(name), "'"});
    const Index size = member_info.size > zip_uint64_t{max_model_bytes}
                           ? max_model_bytes + 1
                           : static_cast<Index>(member_info.size);
    limit.consume(size);
    const std::unique_ptr<zip_file_t, Close> member(
        zip_fopen_index(archive_.get(), member_info.index, 0));
    if (!member)
      throw_error(
          {"its member '", to_printable(name), "' cannot be read: ", zip_strerror(archive_.get())});
    // Requesting one extra byte reaches the end, where libzip verifies the checksum. torch.save
    // writes a checksum of 0 after set_crc32_options(False).
    const Index requested_size = member_info.crc == 0 ? size : size + 1;
    bool is_valid = true;
    std::string bytes =
        read_incrementally(requested_size, requested_size, [&](char* destination, Index count) {
          Index total_count = 0;
          for (zip_int64_t read_count = 1; read_count > 0 && total_count < count;
               total_count += max_index(read_count, 0)) {
            read_count = zip_fread(member.get(), destination + total_count,
                                   static_cast<zip_uint64_t>(count - total_count));
            is_valid &= read_count >= 0;
          }
          return total_count;
        });
    if (!is_valid || std::ssize(bytes) != size)
      throw_error({"its member '", to_printable(name), "' is corrupt"});
    return bytes;
  }

  ExpansionLimit limit;  // on all bytes that are produced from the archive

 private:
  struct Close {
    void operator()(zip_t* archive) const { zip_discard(archive); }
    void operator()(zip_file_t* member) const { zip_fclose(member); }
  };

  std::unique_ptr<zip_t, Close> archive_;
  List<std::string> names_;
};

// Makes `tensor` contiguous and row-major, given the `strides` of `tensor.bytes` in elements. A
// copy is appended to `memory`.
inline void make_contiguous(NamedTensor& tensor, const List<Index>& strides,
                            std::deque<std::string>& memory) {
  const Index count = count_elements(tensor.shape);
  const auto size = static_cast<std::size_t>(get_element_size(tensor.type));
  Index max_offset = 0;
  bool is_contiguous = true;
  for (Index axis = tensor.shape.count(), step = 1; count > 0 && axis-- > 0;
       step *= tensor.shape[axis]) {
    const Index last_index = tensor.shape[axis] - 1;
    if (last_index == 0) continue;
    if (strides[axis] < 0 || strides[axis] > tensor.count() / last_index)
      max_offset = tensor.count();
    else
      max_offset += last_index * strides[axis];
    is_contiguous &= strides[axis] == step;
  }
  if (count > 0 && max_offset >= tensor.count())
    throw_error({"tensor '", to_printable(tensor.name), "' has shape ", format_shape(tensor.shape),
                 " and strides ", format_shape(strides), ", which exceed its storage of ",
                 tensor.count(), " values"});
  if (is_contiguous) {
    tensor.bytes = tensor.bytes.substr(0, static_cast<std::size_t>(count) * size);
    return;
  }
  std::string& copy = memory.emplace_back();
  copy.reserve(static_cast<std::size_t>(count) * size);
  for (Index i = 0; i < count; ++i) {
    Index offset = 0;
    for (Index axis = tensor.shape.count(), remainder = i; axis-- > 0;
         remainder /= tensor.shape[axis])
      offset += remainder % tensor.shape[axis] * strides[axis];
    copy += tensor.bytes.substr(static_cast<std::size_t>(offset) * size, size);
  }
  tensor.bytes = copy;
}

}  // namespace ffwd::detail
