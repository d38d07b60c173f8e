#include <ffwd/mnist.hpp>

#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

using namespace std::string_literals;

namespace {

std::string make_idx(char type, const std::vector<std::uint32_t>& sizes,
                     const std::string& values) {
  std::string bytes{0, 0, type, static_cast<char>(sizes.size())};
  for (const std::uint32_t size : sizes) {
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(size >> shift);
  }
  return bytes + values;
}

std::string compress_gzip(const std::string& bytes) {
  const test::TemporaryDirectory directory;
  gzFile file = gzopen((directory / "packed").string().c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return test::read_file_bytes(directory / "packed");
}

// Writes two images of 1 × 2 per split. In `pattern`, % is the split, @ the kind and # the rank.
void write_data_set(const test::TemporaryDirectory& directory, const std::string& pattern,
                    const std::string& test_split = "t10k") {
  for (const std::string& split : {"train"s, test_split}) {
    for (const bool images : {true, false}) {
      std::string name;
      for (const char c : pattern)
        name += c == '%'   ? split
                : c == '@' ? (images ? "images" : "labels")
                : c == '#' ? (images ? "3" : "1")
                           : std::string(1, c);
      const std::string bytes =
          images ? make_idx(8, {2, 1, 2}, "\0\xFF\x33\0"s) : make_idx(8, {2}, "\2\1");
      directory.write(name, name.ends_with("gz") ? compress_gzip(bytes) : bytes);
    }
  }
}

}  // namespace

TEST_CASE("read_idx reads every element type", "[mnist]") {
  const test::TemporaryDirectory directory;
  const auto read_value = [&](char type, const std::string& bytes) {
    return read_idx<double>(directory.write("a", make_idx(type, {1}, bytes)))(0);
  };
  CHECK(read_value(0x08, "\xFE") == 254);
  CHECK(read_value(0x09, "\xFE") == -2);
  CHECK(read_value(0x0B, "\xFE\x01") == -511);
  CHECK(read_value(0x0C, "\x01\0\0\x02"s) == 16'777'218);
  CHECK(read_value(0x0D, "\xBF\xC0\0\0"s) == -1.5);
  CHECK(read_value(0x0E, "\x40\x04\0\0\0\0\0\0"s) == 2.5);
  CHECK(read_idx<float>(directory.write("a", compress_gzip(make_idx(8, {2, 1, 2}, "\1\2\3\4")))) ==
        Matrix<float>{{1, 3}, {2, 4}});
}

TEST_CASE("An invalid file is rejected with its cause, without a large allocation", "[mnist]") {
  const test::TemporaryDirectory directory;
  const std::string compressed = compress_gzip(make_idx(8, {4}, "abcd"));
  std::string altered = compressed;
  altered[altered.size() - 6] ^= 1;
  const std::pair<std::string, std::string> cases[] = {
      {"", "it is empty"},
      {"<!DOCTYPE html>", "it is an HTML page"},
      {"version https://git-lfs", "it is a Git LFS pointer"},
      {"hello", "it is not an IDX"},
      {compressed.substr(0, compressed.size() - 3), "the gzip data is truncated"},
      {altered, "the gzip data is corrupt"},
      {make_idx(0x0A, {1}, "a"), "its element type 10"},
      {make_idx(8, {3}, "abcd"), "it has trailing bytes"},
      {make_idx(8, {0}, ""), "dimension 0"},
      {make_idx(8, {65536, 256, 256}, "a"), "its header claims"},
      {make_idx(8, {16384, 256, 256}, "a"), "it is truncated"}};
  for (const auto& invalid : cases) {
    const auto path = directory.write("broken", invalid.first);
    CHECK(test::count_allocations([&] {
            CHECK_THROWS_ERROR("broken: " + invalid.second, read_idx<float>(path));
          }).bytes < 2'000'000);
  }
  CHECK_THROWS_ERROR("absent", read_idx<float>(directory / "absent"));
}

TEST_CASE("load_mnist finds the files as they are published", "[mnist]") {
  const std::string pattern = GENERATE("%-@-idx#-ubyte", "%-@-idx#-ubyte.gz", "%-@.idx#-ubyte",
                                       "MNIST/raw/%-@-idx#-ubyte.gz",
                                       "%-@-idx#-ubyte/%-@-idx#-ubyte", "qmnist-%-@-IDX#-UBYTE.gz");
  const test::TemporaryDirectory directory;
  write_data_set(directory, pattern, GENERATE("t10k", "test"));
  const auto mnist = load_mnist<float>(directory.path());
  CHECK(mnist.train.inputs == Matrix<float>{{0, 0.2F}, {1, 0}});
  CHECK(mnist.test.targets == one_hot<float>({2, 1}, 3));
}

TEST_CASE("load_mnist rejects an ambiguous or incomplete directory", "[mnist]") {
  const test::TemporaryDirectory directory;
  CHECK_THROWS_ERROR("no MNIST data", load_mnist<float>(directory.path()));
  write_data_set(directory, "emnist-digits-%-@-idx#-ubyte", "test");
  write_data_set(directory, "emnist-letters-%-@-idx#-ubyte", "test");
  CHECK_THROWS_ERROR("several data sets", load_mnist<float>(directory.path()));
  const auto letters = directory / "emnist-letters-train-images-idx3-ubyte";
  CHECK(load_mnist<float>(letters).test.targets == one_hot<float>({1, 0}, 2));

  const auto labels =
      directory.write("emnist-letters-test-labels-idx1-ubyte", make_idx(8, {1}, "\1"));
  CHECK_THROWS_ERROR("2 images but 1 labels", load_mnist<float>(letters));
  std::filesystem::remove(labels);
  CHECK_THROWS_ERROR("no emnist-letters-t10k-labels", load_mnist<float>(letters));
}

TEST_CASE("A pickle is parsed without executing it", "[mnist]") {
  const auto make_array = [](const std::string& shape, const std::string& dtype,
                             const std::string& bytes) {
    return "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n\x85R(K\1" + shape +
           "cnumpy\ndtype\nU\2" + dtype + "\x85R(K\3U\1<NNNtb\x89U" +
           static_cast<char>(bytes.size()) + bytes + "tb";
  };
  const std::string pair = make_array("K\1K\1\x86", "f4", "\0\0\0\x3F"s) +
                           make_array("K\1\x85", "i8", "\1\0\0\0\0\0\0\0"s) + "\x86";
  const std::string pickle_bytes = "\x80\2" + pair + pair + pair + "\x87.";
  const test::TemporaryDirectory directory;
  directory.write("mnist.pkl.gz", compress_gzip(pickle_bytes));
  const auto mnist = load_mnist<float>(directory.path());
  CHECK(mnist.train.inputs == Matrix<float>{{0.5, 0.5}});
  CHECK(mnist.test.targets == one_hot<float>({1}, 2));

  CHECK_THROWS_ERROR("it calls os.system", load_mnist<float>(directory.write(
                                               "a.pkl", "\x80\2cos\nsystem\nU\4true\x85R.")));
  CHECK_THROWS_ERROR("is truncated",
                     load_mnist<float>(directory.write("a.pkl", "\x80\2T\xFF\xFF\xFF\x7F")));
  for (std::size_t size = 0; size < pickle_bytes.size(); size += 7)
    CHECK_THROWS_ERROR("a.pkl",
                       load_mnist<float>(directory.write("a.pkl", pickle_bytes.substr(0, size))));
}

TEST_CASE("Pickles of Python 3 load, in every protocol", "[mnist]") {
  const std::string name = detail::str_cat({FFWD_TESTS_DIRECTORY "/fuzz/corpus/pickle/numpy",
                                            GENERATE(1, 2), "-protocol", GENERATE(2, 3, 4, 5)});
  CAPTURE(name);
  const Matrix<float> pixels = Vector<float>::LinSpaced(256, 0, 255).reshaped(128, 2) / 256;
  const auto mnist = load_mnist<float>(name);
  CHECK(mnist.train.inputs == pixels.replicate(1, 2));
  CHECK(mnist.test.inputs == pixels.rowwise().reverse());
  CHECK(mnist.train.targets == one_hot<float>({2, 1, 2, 1}, 3));
}

TEST_CASE("The bytes in a pickle of Python 3 are checked", "[mnist]") {
  const test::TemporaryDirectory directory;
  const auto load = [&](const std::string& program) {
    return load_mnist<float>(directory.write("a.pkl", "\x80\5" + program + "."));
  };
  const std::string encode = "c_codecs\nencode\n";
  CHECK_THROWS_ERROR("malformed", load(encode + "U\1aU\5rot13\x86R"));
  CHECK_THROWS_ERROR("malformed", load(encode + "U\1\xC3U\6latin1\x86R"));
  CHECK_THROWS_ERROR("malformed", load(encode + "U\2\xC4\x80U\6latin1\x86R"));
  CHECK_THROWS_ERROR("the limit", load("\x96" + std::string(8, '\xFF')));
  CHECK_THROWS_ERROR("the limit", load("U\1a\x96" + std::string(7, '\xFF') + "\x7F"));
  CHECK_THROWS_ERROR("column-major",
                     load("cnumpy.core.numeric\n_frombuffer\n(U\4abcdU\2u1K\2K\2\x86U\1FtR"));
}

TEST_CASE("A gzip member is followed by members, by zeros or by nothing", "[mnist]") {
  const test::TemporaryDirectory directory;
  const auto read = [&](const std::string& bytes) {
    return read_idx<float>(directory.write("a", bytes));
  };
  const std::string members =
      compress_gzip(make_idx(8, {3}, "\1")) + compress_gzip("") + compress_gzip("\2\3");
  const std::string zeros(300'000, '\0');  // longer than the reader's buffer
  for (const std::string& padding : {""s, "\0"s, zeros})
    CHECK(read(members + padding) == Matrix<float>{{1, 2, 3}});
  for (const std::string& trailing_bytes : {"\n"s, "more"s, zeros + "x", zeros + compress_gzip("")})
    CHECK_THROWS_ERROR("followed by bytes that are not gzip", read(members + trailing_bytes));
  CHECK_THROWS_ERROR("truncated", read(members + "\x1F"));
  CHECK_THROWS_ERROR("corrupt", read(members + "\x1Fmore"));
  CHECK_THROWS_ERROR("directory", read_idx<float>(directory.path()));

  const std::string pickle =
      test::read_file_bytes(FFWD_TESTS_DIRECTORY "/fuzz/corpus/pickle/python2");
  CHECK_THROWS_ERROR("followed by",
                     load_mnist<float>(directory.write("a.pkl", compress_gzip(pickle) + "x")));
}

TEST_CASE("Debian's Fashion-MNIST loads", "[fashion_mnist]") {
  const std::filesystem::path fashion = "/usr/share/datasets/fashion-mnist";
  if (!std::filesystem::exists(fashion)) test::skip("dataset-fashion-mnist is not installed");
  const auto mnist = load_mnist<float>(fashion);
  CHECK(mnist.train.inputs.cols() == 60'000);
  CHECK(std::abs(mnist.test.inputs.cast<double>().mean() - 0.2868) < 1e-4);
  CHECK(mnist.test.targets.rowwise().sum() == Vector<float>::Constant(10, 1000));
}

TEST_CASE("Real files load", "[mnist]") {
  const auto data_directory = test::get_test_data_directory();
  if (data_directory.empty()) test::skip("FFWD_TEST_DATA is not set");
  CHECK(read_idx<float>(data_directory / "idx/qmnist-test-labels-idx2-int.gz").rows() == 8);
  CHECK(
      read_idx<float>(data_directory / "idx/emnist-letters-test-labels-idx1-ubyte.gz").maxCoeff() ==
      26);
  CHECK_THROWS_ERROR("is truncated",
                     read_idx<float>(data_directory / "idx/truncated-t10k-images-idx3-ubyte.gz"));
  const auto pickled = load_mnist<float>(data_directory / "pickle/mnist.pkl.gz");
  const auto official = load_mnist<float>(data_directory / "mnist");
  CHECK(pickled.train.targets == official.train.targets);
  CHECK((pickled.train.inputs.rightCols(99) * 256)
            .isApprox(official.train.inputs.rightCols(99) * 255));
}
