// Writes and reads files whose names no single code page can encode. run.sh runs it on Windows.
#include <cstdio>
#include <ffwd/core/system/atomic_file.hpp>
#include <ffwd/mnist.hpp>

namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

int failure_count = 0;

void check(bool passed, const char* description) {
  if (!passed) std::printf("FAILED: %s\n", description);
  failure_count += passed ? 0 : 1;
}

template <class Run>
bool throws_error_containing(const std::string& text, const Run& run) {
  try {
    run();
  } catch (const ffwd::Error& error) {
    return std::string(error.what()).find(text) != std::string::npos;
  }
  return false;
}

void save_bytes(const fs::path& path, const std::string& bytes) {
  ffwd::detail::write_atomically(path, [&](std::ostream& out) { out << bytes; });
}

}  // namespace

int main() {
  const fs::path directory = u8"données-数字";
  fs::create_directory(directory);
  const std::string image =
      "\0\0\x08\2\0\0\0\1\0\0\0\3\xFF\n\x1A"s;  // Text mode would alter these.
  const std::string gzipped_label =
      "\x1F\x8B\x08\x00\x00\x00\x00\x00\x02\x03\x63\x60\xE0\x60\x64"s
      "\x60\x60\x60\x64\x02\x00\x01\xD9\xAF\xE9\x09\x00\x00\x00"s;
  for (const std::u8string prefix : {u8"é字-train", u8"é字-t10k"}) {
    save_bytes(directory / (prefix + u8"-images-idx3-ubyte"), "to be replaced");
    save_bytes(directory / (prefix + u8"-images-idx3-ubyte"), image);
    save_bytes(directory / (prefix + u8"-labels-idx1-ubyte.gz"), gzipped_label);
  }
  const fs::path images = directory / u8"é字-train-images-idx3-ubyte";
  for (const fs::path& path : {directory, images}) {
    const auto mnist = ffwd::load_mnist<float>(path);
    check(mnist.train.inputs(0) == 1 && mnist.test.targets.rows() == 3, "the files are read");
  }
  check(throws_error_containing("字.gz: No such file",
                                [&] { ffwd::read_idx<float>(directory / u8"字.gz"); }),
        "the error for a missing file has its path and the cause");

  ffwd::detail::check_writable(images);
  fs::permissions(images, fs::perms(0444));
  check(throws_error_containing("ubyte: it is read-only", [&] { save_bytes(images, ""); }),
        "a read-only file is not overwritten");
  check(std::distance(fs::directory_iterator(directory), {}) == 4, "no temporary file is left");

  // run.sh supplies these bytes, which text mode would alter.
  const auto input = ffwd::detail::open_for_reading(ffwd::detail::standard_input_path);
  std::string bytes(8, '\0');
  bytes.resize(input ? std::fread(bytes.data(), 1, bytes.size(), input.get()) : 0);
  check(bytes == "\r\n\x1A\n", "standard input is read in binary mode");
  return failure_count;
}
