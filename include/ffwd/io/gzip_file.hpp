// A file reader that decompresses gzip data, and passes other data through.
#pragma once

#include <zlib.h>

#include <cstring>
#include <filesystem>
#include <new>
#include <string>
#include <vector>

#include "ffwd/io/byte_reader.hpp"

namespace ffwd::detail {

// A gzip file is a series of members, each with its own checksum (RFC 1952). zlib's gzread() is
// unsuitable, since it silently drops everything from the first byte that does not start a member.
class GzipFile final : public ByteReader {
 public:
  explicit GzipFile(const std::filesystem::path& path)
      : ByteReader(path), input_buffer_(1 << 17), file_(open_for_reading(path)) {
    if (!file_) throw_error({get_errno_message()});
    is_compressed_ = refill_input() && stream_.avail_in >= 2 && input_buffer_[0] == gzip_magic[0] &&
                     input_buffer_[1] == gzip_magic[1];
    constexpr int gzip_wrapper = 16;
    if (is_compressed_ && inflateInit2(&stream_, MAX_WBITS + gzip_wrapper) != Z_OK)
      throw_error({"zlib's inflateInit2 failed"});
  }
  ~GzipFile() override {
    if (is_compressed_) inflateEnd(&stream_);
  }
  GzipFile(const GzipFile&) = delete;
  GzipFile& operator=(const GzipFile&) = delete;

  static std::unique_ptr<ByteReader> open(const std::filesystem::path& path) {
    return std::make_unique<GzipFile>(path);
  }

  Index read_some(char* destination, Index count) override {
    return is_compressed_ ? decompress(destination, count) : copy_uncompressed(destination, count);
  }

 private:
  static constexpr Bytef gzip_magic[] = {0x1F, 0x8B};

  Index read_raw(void* destination, Index count) {
    const std::size_t read_count =
        std::fread(destination, 1, static_cast<std::size_t>(count), file_.get());
    if (std::ferror(file_.get()) != 0) throw_error({get_errno_message()});
    return static_cast<Index>(read_count);
  }

  // Refills the input buffer if it is empty. Returns false at the end of the file.
  bool refill_input() {
    if (stream_.avail_in == 0) {
      stream_.avail_in =
          static_cast<uInt>(read_raw(input_buffer_.data(), std::ssize(input_buffer_)));
      stream_.next_in = input_buffer_.data();
    }
    return stream_.avail_in > 0;
  }

  void skip_input(Index count) {
    stream_.next_in += count;
    stream_.avail_in -= static_cast<uInt>(count);
  }

  Index copy_uncompressed(char* destination, Index count) {
    const Index buffered_count = min_index(count, stream_.avail_in);
    std::memcpy(destination, stream_.next_in, static_cast<std::size_t>(buffered_count));
    skip_input(buffered_count);
    return buffered_count + read_raw(destination + buffered_count, count - buffered_count);
  }

  Index decompress(char* destination, Index count) {
    stream_.next_out = reinterpret_cast<Bytef*>(destination);
    stream_.avail_out = static_cast<uInt>(count);
    while (stream_.avail_out > 0 && (is_in_member_ || start_member())) {
      if (!refill_input()) throw_error({"the gzip data is truncated; download it again"});
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && status != Z_STREAM_END) throw_error({"the gzip data is corrupt"});
      is_in_member_ = status == Z_OK;
    }
    return count - Index{stream_.avail_out};
  }

  // Returns false at the end of the file. Like gzip(1), this allows zeros up to the end, with which
  // tapes and some archivers fill their last block.
  bool start_member() {
    if (refill_input() && *stream_.next_in == gzip_magic[0]) return inflateReset(&stream_) == Z_OK;
    for (; refill_input(); skip_input(1)) {
      if (*stream_.next_in != 0)
        throw_error(
            {"the gzip data is followed by bytes that are not gzip data; if more was appended "
             "to the file, gzip that part too"});
    }
    return false;
  }

  std::vector<Bytef> input_buffer_;  // zlib's input buffer
  FileHandle file_;

  z_stream stream_{};
  bool is_compressed_ = false;
  bool is_in_member_ = false;
};

}  // namespace ffwd::detail
