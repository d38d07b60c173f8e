// The reports of a checkpointed run, in their stored format.
//
// Each save rewrites the whole checkpoint, so if it held every report, the bytes written would be
// quadratic in the number of epochs. Older reports are appended to a separate log instead.
#pragma once

#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "ffwd/core/range.hpp"
#include "ffwd/core/system/file.hpp"
#include "ffwd/io/model_file.hpp"
#include "ffwd/io/safetensors/checksum.hpp"
#include "ffwd/training/report.hpp"

namespace ffwd::detail {

// A report is five doubles (see encode_reports()), and one more for each condition.
constexpr std::size_t get_report_bytes(std::size_t condition_count) {
  return (5 + condition_count) * sizeof(double);
}

// The largest double encodes an empty score.
inline std::vector<double> encode_reports(std::span<const EpochReport> reports) {
  std::vector<double> values;
  for (const EpochReport& report : reports) {
    values.insert(values.end(), {report.cost, report.seconds, report.rate,
                                 report.validation_cost.value_or(Range::unbounded),
                                 report.validation_accuracy.value_or(Range::unbounded)});
    values.insert(values.end(), report.condition_costs.begin(), report.condition_costs.end());
  }
  return values;
}

// The caller sets `epoch` and `epochs_left`.
inline std::vector<EpochReport> decode_reports(std::string_view bytes,
                                               std::size_t condition_count) {
  const std::size_t report_bytes = get_report_bytes(condition_count);
  std::vector<EpochReport> reports;
  for (; bytes.size() >= report_bytes; bytes.remove_prefix(report_bytes)) {
    const auto read_value = [&](std::size_t i) { return decode<double>(bytes.data() + 8 * i); };
    const auto read_score = [&](std::size_t i) {
      return read_value(i) == Range::unbounded ? std::nullopt : std::optional(read_value(i));
    };
    reports.push_back(
        {0, read_value(0), read_value(1), read_value(2), 0, read_score(3), read_score(4)});
    for (std::size_t i = 0; i < condition_count; ++i)
      reports.back().condition_costs.push_back(read_value(5 + i));
  }
  return reports;
}

// A checkpoint stores the number of valid reports in the log, and their checksum.
struct ReportLog {
  std::filesystem::path path;
  std::size_t report_bytes;
  std::size_t count = 0;
  std::uint64_t checksum = 0;

  void clear() { checksum = count = 0; }

  // Overwrites any bytes that a killed run has left after the first `count` reports.
  void append(std::span<const EpochReport> reports) {
    std::string bytes(reports.size() * report_bytes, '\0');
    for (char* destination = bytes.data(); const double value : encode_reports(reports))
      encode(value, std::exchange(destination, destination + 8));
    std::ofstream out(path, std::ios::binary | (count > 0 ? std::ios::in : std::ios::trunc));
    out.seekp(static_cast<std::streamoff>(count * report_bytes))
        .write(bytes.data(), std::ssize(bytes));
    out.close();
    if (!out) throw_error({"cannot write ", path_to_utf8(path), ": ", get_errno_message()});
    count += reports.size();
    checksum = compute_log_checksum(bytes, checksum);
  }

  // Returns an empty string if the log is missing or corrupt. The run does not depend on it.
  std::string read() const {
    std::ifstream in(path, std::ios::binary);
    const std::string bytes = in ? read_stream(in, static_cast<Index>(count * report_bytes)) : "";
    return compute_log_checksum(bytes, 0) == checksum ? bytes : "";
  }

 private:
  std::uint64_t compute_log_checksum(std::string_view bytes, std::uint64_t sum) const {
    for (std::size_t offset = 0; offset < bytes.size(); offset += report_bytes)
      sum = compute_checksum(bytes.substr(offset, report_bytes), sum);
    return sum;
  }
};

}  // namespace ffwd::detail
