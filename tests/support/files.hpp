// Files for the tests of readers and writers.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <locale>
#include <random>
#include <sstream>
#include <string>

namespace test {

namespace fs = std::filesystem;

class TemporaryDirectory {
 public:
  TemporaryDirectory() { fs::create_directories(path_); }
  ~TemporaryDirectory() { fs::remove_all(path_); }

  const fs::path& path() const { return path_; }
  fs::path operator/(const std::string& name) const { return path_ / name; }

  fs::path write(const std::string& name, const std::string& bytes) const {
    fs::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  fs::path path_ =
      fs::temp_directory_path() / ("ffwd-test-" + std::to_string(std::random_device()()));
};

inline std::string read_file_bytes(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

// Makes C++ streams write 1234.5 as 1.234,5 in its scope.
class DecimalCommaLocale {
 public:
  ~DecimalCommaLocale() { std::locale::global(previous_locale_); }

 private:
  struct Punctuation : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  std::locale previous_locale_ = std::locale::global(std::locale(std::locale(), new Punctuation));
};

// The directory of third-party files that FFWD_TEST_DATA names, or an empty path.
inline fs::path get_test_data_directory() {
  const char* const directory = std::getenv("FFWD_TEST_DATA");
  return directory == nullptr ? "" : directory;
}

}  // namespace test
