// A progress display, for use as TrainOptions::on_epoch.
#pragma once

#include <cstdio>

#include "ffwd/core/system/terminal.hpp"
#include "ffwd/training/report.hpp"

namespace ffwd {

/// Prints a progress bar with the remaining time on a terminal, and otherwise a line for each
/// epoch.
class ShowProgress {
 public:
  /// Writes to `stream`.
  explicit ShowProgress(std::FILE* stream = stderr)
      : stream_(stream), is_terminal_(detail::is_terminal(stream)) {}

  /// Displays `report`.
  void operator()(const EpochReport& report) {
    ++report_count_;
    seconds_ += report.seconds;
    const long long epoch_count = report.epoch + 1 + report.epochs_left;
    const bool is_last = report.epochs_left == 0;
    if (is_terminal_ && !is_last && report_count_ > 1 && seconds_ < last_draw_seconds_ + 0.05)
      return;
    last_draw_seconds_ = seconds_;

    if (is_terminal_) {
      const auto bar_length = static_cast<int>(16 * (report.epoch + 1) / epoch_count);
      std::fprintf(stream_, "\r\033[K[%-16.*s] ", bar_length, "################");
    }
    std::fprintf(stream_, "%s%lld/%lld  cost %.4g", is_terminal_ ? "" : "epoch ",
                 epoch_count - report.epochs_left, epoch_count, report.cost);
    if (report.validation_cost) std::fprintf(stream_, "  validation %.4g", *report.validation_cost);
    if (report.validation_accuracy)
      std::fprintf(stream_, " (%.2f%%)", 100 * *report.validation_accuracy);
    if (is_terminal_) {
      const double displayed_seconds = is_last ? seconds_
                                               : seconds_ / static_cast<double>(report_count_) *
                                                     static_cast<double>(report.epochs_left);
      std::fprintf(stream_, is_last ? "  %.1f s" : "  %.0f s left", displayed_seconds);
    }
    if (is_last || !is_terminal_) std::fputc('\n', stream_);
    std::fflush(stream_);
  }

 private:
  std::FILE* stream_;
  bool is_terminal_;
  Index report_count_ = 0;
  double seconds_ = 0;
  double last_draw_seconds_ = 0;
};

}  // namespace ffwd
