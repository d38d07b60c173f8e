// Parses an IDX file.
#pragma once

#include "ffwd/io/byte_reader.hpp"
#include "ffwd/io/mnist/array.hpp"

namespace ffwd::detail {

inline ElementType parse_idx_type(const ByteReader& file, char code) {
  switch (code) {
    case 0x08: return ElementType::u8;
    case 0x09: return ElementType::i8;
    case 0x0B: return ElementType::i16;
    case 0x0C: return ElementType::i32;
    case 0x0D: return ElementType::f32;
    case 0x0E: return ElementType::f64;
    default:
      file.throw_error(
          {"its element type ", code & 0xFF, " is not an IDX type; expected 8, 9 or 11 to 14"});
  }
}

// The format is two zero bytes, the type, the rank, each dimension and the values, all big-endian.
FFWD_COLD inline RawArray read_idx_array(ByteReader& file) {
  const std::string signature = file.read_up_to(4);
  if (signature.size() < 4 || signature[0] != 0 || signature[1] != 0 || signature[3] == 0) {
    file.throw_error({detect_file_type(signature).empty() ? "it is not an IDX file"
                                                          : detect_file_type(signature)});
  }
  RawArray array;
  array.order = std::endian::big;
  array.element_type = parse_idx_type(file, signature[2]);
  auto byte_count = static_cast<double>(get_element_size(array.element_type));
  for (int dimension = 0; dimension < (signature[3] & 0xFF); ++dimension) {
    const Index size = decode<std::uint32_t, std::endian::big>(file.read(4).data());
    if (size == 0) file.throw_error({"dimension ", dimension, " has size 0"});
    byte_count *= static_cast<double>(size);
    if (byte_count > max_array_bytes)
      file.throw_error({"its header claims more than the limit of ", max_array_bytes, " bytes"});
    if (dimension == 0) array.sample_count = size;
    if (dimension > 0) array.feature_count *= size;
  }
  array.bytes = file.read(static_cast<Index>(byte_count));
  file.expect_end();
  return array;
}

}  // namespace ffwd::detail
