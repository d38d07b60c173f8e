// Selects the lines of a file that get a prediction. Predictions are matched to their rows by
// position alone, so a dropped row would shift all the later ones.
#pragma once

#include <utility>

#include "ffwd/automl/table/csv_file.hpp"

namespace ffwd::detail::table {

// A row of empty cells, such as ",", is a row in which every value is missing. A blank line is not
// a row, except in a file of one column, where it is a missing value. Blank lines at the end of a
// file are never rows, since editors add them.
class PredictionRows {
 public:
  explicit PredictionRows(CsvFile& file) : file_(file) {
    empty_row_.cells.resize(static_cast<std::size_t>(file.get_layout().width));
  }

  // Returns the next row, which is valid until the next call, or null at the end.
  const Row* read_row() {
    if (lookahead_ == nullptr) {
      blank_line_count_ = 0;
      while ((lookahead_ = file_.read_row()) != nullptr && lookahead_->is_blank)
        ++blank_line_count_;
    }
    if (lookahead_ == nullptr) return nullptr;
    if (blank_line_count_ > 0 && file_.get_layout().width == 1)
      return get_empty_row(lookahead_->line - blank_line_count_--);
    if (blank_line_count_ > 0 && has_read_row_)
      file_.warn_once("blank lines between rows got no prediction",
                      lookahead_->line - blank_line_count_);
    has_read_row_ = true;
    const Row* const row = std::exchange(lookahead_, nullptr);
    return row->get_used_width() == 0 ? get_empty_row(row->line) : row;
  }

 private:
  const Row* get_empty_row(Index line) {
    file_.warn_once("empty rows were predicted with every value missing", line);
    empty_row_.line = line;
    return &empty_row_;
  }

  CsvFile& file_;
  Row empty_row_;
  const Row* lookahead_ = nullptr;  // the next row that is not a blank line, once it has been read
  Index blank_line_count_ = 0;      // directly above lookahead_
  bool has_read_row_ = false;
};

}  // namespace ffwd::detail::table
