// The options with which a table is read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ffwd/core/count.hpp"

namespace ffwd {

/// What to predict. With `Auto`, text and two-valued targets are classified, and so are integers if
/// validation favours that.
enum class Task { Auto, Classify, Regress };

/// The properties of a file that cannot always be inferred.
struct CsvOptions {
  /// The iconv name of the encoding. Empty means UTF-8.
  std::string encoding{};
  /// The cell separator. A space stands for any run of spaces and tabs.
  std::optional<char> separator{};
  /// The number of lines to discard at the top of the file.
  Index skip = 0;
  /// Additional markers of a missing value, such as "-9999". A number matches in any spelling.
  std::vector<std::string> missing{};
};

/// The options of `Table`. A column is identified by its name, or by its position from 1: "3", or
/// "#3" if the names are numbers too.
struct TableOptions {
  /// The columns to predict. Several must all be numeric.
  std::vector<std::string> targets{};
  /// The columns to leave out.
  std::vector<std::string> ignore{};
  /// Whether to classify or to regress.
  Task task = Task::Auto;
  /// The columns to read as categories.
  std::vector<std::string> categories{};
  /// The columns to read as numbers. For times such as 12:30, append ":h:mm" or ":m:ss".
  std::vector<std::string> numbers{};
  /// The columns to read as dates. For the field order, append ":dmy", ":mdy" or ":ymd".
  std::vector<std::string> dates{};
  /// See `CsvOptions::encoding`.
  std::string encoding{};
  /// See `CsvOptions::separator`.
  std::optional<char> separator{};
  /// See `CsvOptions::skip`.
  Index skip = 0;
  /// See `CsvOptions::missing`. The model stores these, and applies them to new rows.
  std::vector<std::string> missing{};
  /// A column that identifies each row's group. Whole groups are held out, and it is not an input.
  std::string group{};
  /// Trains on a target that is far outside all the others, which is otherwise an error.
  bool keep_outliers = false;
};

}  // namespace ffwd
