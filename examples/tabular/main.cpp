// ffwd-tabular: trains a model on a CSV file, and predicts for or scores the rows of another.
#include <ffwd/table.hpp>
#include <iostream>
#include <string>

#include "common/model_files.hpp"
#include "common/program.hpp"
#include "tabular/results.hpp"

namespace {

struct Flags {
  std::string data;
  std::string model;
  ffwd::TableOptions columns;
  std::string task;
  std::string separator;
  double effort = 1;
  ffwd::Index threads = 0;
  std::uint64_t seed = 0;
  std::string report;
  std::vector<std::string> keep;
  double interval = 0;

  std::string get_data_path() const {
    return data == "-" ? ffwd::detail::standard_input_path : data;
  }
};

std::optional<char> parse_separator(const std::string& text) {
  if (text.empty()) return std::nullopt;
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "space") return ' ';
  if (text.size() != 1)
    throw ffwd::Error("--separator is '" + ffwd::detail::to_printable(text) +
                      "'; expected one ASCII character, tab or space");
  return text[0];
}

// Redraws a progress bar, and erases it when `fraction` is 1.
void draw_progress(double fraction) {
  std::cerr << "\r\033[K";
  if (fraction < 1)
    std::print(std::cerr, "[{:30}] {:.0f}%",
               std::string(static_cast<std::size_t>(30 * fraction), '#'), 100 * fraction);
}

void save_model(const ffwd::TableModel& model, const std::string& path) {
  if (example::get_format(path) == example::Format::safetensors)
    return ffwd::save(model.network(), path);
  if (model.double_network()) return ffwd::save_onnx(*model.double_network(), path);
  ffwd::save_onnx(model.network(), path);
}

// An ONNX file is read in double precision, since it may have been written in it.
ffwd::TableModel load_model(const std::string& path) {
  example::check_loadable(path);
  if (example::get_format(path) == example::Format::onnx)
    return ffwd::TableModel(ffwd::load_onnx<double>(path));
  return ffwd::TableModel(std::filesystem::path(path));
}

void train(Flags flags) {
  example::check_loadable(flags.model);
  ffwd::detail::check_writable(flags.model);
  if (!flags.report.empty()) ffwd::detail::check_writable(flags.report);
  for (const std::string& output_path : {flags.model, flags.report})
    example::check_distinct(flags.data, output_path);
  example::check_distinct(flags.model, flags.report);
  if (!flags.task.empty())
    flags.columns.task = flags.task == "classify" ? ffwd::Task::Classify : ffwd::Task::Regress;

  ffwd::FitOptions options{.effort = flags.effort, .seed = flags.seed, .threads = flags.threads};
  options.validate();
  if (ffwd::detail::is_terminal(stderr)) options.on_progress = draw_progress;

  const ffwd::Table table(flags.get_data_path(), flags.columns);
  for (const std::string& line : table.summary()) std::cout << line << std::endl;
  const ffwd::TableFit fit = table.fit(options);
  save_model(fit.model, flags.model);
  example::print_sections(example::make_sections(fit, 10), std::cout);
  std::cout << "\nSaved the model as " << flags.model << '\n';
  if (flags.report.empty()) return;
  example::make_report("A model of " + std::filesystem::path(flags.data).filename().string(), table,
                       fit)
      .save(flags.report);
  std::cout << "Saved the report as " << flags.report << '\n';
}

void score(const ffwd::TableModel& model, const Flags& flags) {
  const ffwd::TableOptions& options = flags.columns;
  const auto [result, warnings] = model.score_file(
      flags.get_data_path(),
      ffwd::CsvOptions{options.encoding, options.separator, options.skip, options.missing});
  std::cout << result.actual.cols() << " rows\n";
  example::print_sections(
      {example::make_score_section("Scores", result.scores),
       example::make_class_section(result.confusion, model.network().class_names),
       {"Notes", warnings}},
      std::cout);
}

CLI::Option* add_list(CLI::App& command, const char* name, std::vector<std::string>& values,
                      const char* help) {
  return command.add_option(name, values, help)->delimiter(',')->allow_extra_args(false);
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Trains a model on a CSV file, and predicts with it.", "ffwd-tabular");
  app.require_subcommand(1);
  CLI::App& training = *app.add_subcommand("train", "Train a model");
  CLI::App& predicting = *app.add_subcommand("predict", "Write a prediction for each row, as CSV");
  CLI::App& scoring = *app.add_subcommand("score", "Score a model on rows that have the target");
  const std::string train_example =
      "  ffwd-tabular train runs.csv --target drag --model drag.safetensors\n";
  const std::string predict_example =
      "  ffwd-tabular predict drag.safetensors new.csv > predictions.csv\n";
  const std::string score_example = "  ffwd-tabular score drag.safetensors test.csv\n";
  app.footer("Examples:\n" + train_example + predict_example + score_example);
  training.footer("Example:\n" + train_example);
  predicting.footer("Example:\n" + predict_example);
  scoring.footer("Example:\n" + score_example);
  for (CLI::App* command : {&training, &predicting, &scoring}) {
    if (command != &training)
      command->add_option("MODEL", flags.model, "A model from train")->required();
    command->add_option("DATA", flags.data, "A CSV file, gzipped or not, or - for standard input")
        ->required();
    command->add_option("--encoding", flags.columns.encoding,
                        "If not UTF-8: windows-1252, utf-16, or another that iconv has");
    command->add_option(
        "--separator", flags.separator,
        "If it is not inferred: a character, tab, or space for any run of spaces and tabs");
    command->add_option("--skip", flags.columns.skip, "The number of lines to discard at the top")
        ->transform(example::decimal_integer);
    add_list(*command, "--missing", flags.columns.missing,
             "More markers of a missing value, such as -9999");
  }

  add_list(training, "--target", flags.columns.targets,
           "The column to predict, by name or by position from 1; or several numeric ones")
      ->required();
  training.add_option("--model", flags.model, "The file to write: .onnx, or else safetensors")
      ->required();
  add_list(training, "--ignore", flags.columns.ignore, "Columns to leave out");
  add_list(training, "--categories", flags.columns.categories, "Columns to read as categories");
  add_list(training, "--numbers", flags.columns.numbers,
           "Columns to read as numbers; for times, a name may end in :h:mm or :m:ss");
  add_list(training, "--dates", flags.columns.dates,
           "Columns to read as dates; a name may end in :dmy, :mdy or :ymd");
  training.add_option("--group", flags.columns.group,
                      "A column of groups, such as runs or specimens, that are held out whole");
  training.add_flag("--keep-outliers", flags.columns.keep_outliers,
                    "Train on a target that is far from all the others");
  training
      .add_option("--task", flags.task,
                  "By default, integers are classified if that predicts better")
      ->transform(CLI::IsMember({"classify", "regress"}, CLI::ignore_case));
  training.add_option("--effort", flags.effort, "Multiplies the compute budget; 1 by default");
  training
      .add_option("--seed", flags.seed, "Seeds the folds, the initial weights and the shuffles")
      ->transform(example::decimal_integer);
  training
      .add_option("--threads", flags.threads,
                  "The maximum thread count; 0, the default, selects it automatically")
      ->transform(example::decimal_integer);
  training.add_option("--report", flags.report, "Write an HTML page about the result");

  add_list(predicting, "--keep", flags.keep, "Columns to copy beside the predictions");
  const CLI::Option& interval =
      *predicting.add_option("--interval", flags.interval,
                             "Add bounds that cover this fraction of the targets, such as 0.9");

  return example::run(app, argc, argv, [&] {
    flags.columns.separator = parse_separator(flags.separator);
    if (training.parsed()) return train(flags);
    const ffwd::TableModel model = load_model(flags.model);
    if (scoring.parsed()) return score(model, flags);
    const ffwd::PredictOptions options{flags.keep,
                                       interval ? std::optional(flags.interval) : std::nullopt,
                                       flags.columns.encoding,
                                       flags.columns.separator,
                                       flags.columns.skip,
                                       flags.columns.missing};
    for (const std::string& warning : model.predict_file(flags.get_data_path(), std::cout, options))
      std::cerr << "note: " << warning << '\n';
  });
}
