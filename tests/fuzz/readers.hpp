// Passes bytes to each reader, and evaluates the result. Any failure other than an ffwd::Error is a
// bug.
#pragma once

#include <ffwd/io.hpp>
#include <ffwd/mnist.hpp>
#include <ffwd/onnx.hpp>
#include <ffwd/table.hpp>

#include <ffwd/ffwd.hpp>
#include "support/files.hpp"

namespace fuzz {

inline void evaluate_network(const ffwd::Network<float>& net) {
  net.feedforward(ffwd::Vector<float>::Ones(net.input_size()));
}

// Recomputes the checksum, which would otherwise reject every mutation.
inline std::string repair_checksum(std::string bytes) {
  using namespace ffwd::detail;
  const std::size_t field = bytes.find(checksum_field);
  const std::uint64_t length = field == bytes.npos ? 0 : decode<std::uint64_t>(bytes.data());
  if (field < 8 || length == 0 || length > bytes.size() - 8) return bytes;
  return bytes.replace(field + checksum_field.size(), 16,
                       compute_file_checksum(bytes.substr(8, length), bytes.substr(8 + length)));
}

inline void read_safetensors(const std::filesystem::path& path) {
  ffwd::Network<float> net =
      ffwd::detail::is_native(ffwd::detail::Safetensors(ffwd::detail::InputFile(path)))
          ? ffwd::load<float>(path)
          : ffwd::load<float>(path, {.hidden = ffwd::Relu{}, .output = ffwd::Relu{}});
  evaluate_network(net);
  if (net.notes.contains("ffwd.table")) ffwd::TableModel(net).predict({{"a", 1}, {"b", "x"}});
  ffwd::Trainer<float> trainer(net, {.threads = 1});
  if (test::read_file_bytes(path).find("ffwd.trainer") != std::string::npos)
    load_checkpoint(trainer, path);
}

// An input that is not an archive is treated as the .npy or data.pkl member of one, so that
// mutations bypass the archive's checksums.
inline void read_weights(std::string_view reader, const std::string& bytes) {
  using namespace ffwd::detail;
  const ffwd::LoadOptions<float> options{.hidden = ffwd::Relu{}, .output = ffwd::Relu{}};
  if (bytes.starts_with("PK"))
    return evaluate_network(ffwd::load<float>(std::span(bytes), options));
  if (reader == "npz") {
    std::deque<std::string> memory;
    return static_cast<void>(read_npy("weight", bytes, memory));
  }
  static const std::string storages =
      test::read_file_bytes(FFWD_TESTS_DIRECTORY "/fuzz/corpus/torch/checkpoint");
  ZipArchive archive(storages, ExpansionLimit(std::ssize(storages)));
  evaluate_network(
      read_foreign_network(TorchFile(archive, "checkpoint/", bytes).read(), options).network);
}

inline void read_table(const std::filesystem::path& path) {
  const auto table = ffwd::detail::table::read_table(path, {.targets = {"#1"}});
  const ffwd::detail::table::Encoder encoder(table, table.targets);
  const ffwd::Index outputs =
      encoder.get_schema().is_classification() ? encoder.get_class_names().count() : 1;
  ffwd::Network<float> net({encoder.encode_inputs(table.rows).rows(), outputs},
                           {.output = ffwd::Identity{}});
  net.class_names = encoder.get_class_names();
  net.notes["ffwd.table"] = ffwd::detail::Json(encoder.get_schema()).dump();
  std::ostringstream out;
  ffwd::TableModel(net).predict_file(path, out, {.keep = {"#1"}});
  ffwd::TableModel(net).score_file(path);
}

// Returns whether the bytes were accepted.
inline bool read(std::string_view reader, const std::string& bytes) try {
  static const test::TemporaryDirectory directory;
  const auto path =
      directory.write("input", reader == "safetensors" ? repair_checksum(bytes) : bytes);
  if (reader == "idx") ffwd::read_idx<float>(path);
  if (reader == "pickle") ffwd::load_mnist<float>(path);
  if (reader == "safetensors") read_safetensors(path);
  if (reader == "torch" || reader == "npz") read_weights(reader, bytes);
  if (reader == "onnx") evaluate_network(ffwd::load_onnx<float>(std::span(bytes)));
  if (reader == "table") read_table(path);
  return true;
} catch (const ffwd::Error&) {
  return false;
}

}  // namespace fuzz
