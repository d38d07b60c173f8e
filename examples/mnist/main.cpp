// ffwd-mnist: trains a classifier of handwritten digits.
#include <chrono>
#include <csignal>
#include <ffwd/io.hpp>
#include <ffwd/mnist.hpp>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include <ffwd/ffwd.hpp>
#include "common/model_files.hpp"
#include "common/program.hpp"
#include "mnist/error_analysis.hpp"
#include "mnist/recipes.hpp"
#include "mnist/report.hpp"

namespace {

using ffwd::Index;

struct Flags {
  std::string data;
  std::string recipe = "classic";
  std::vector<Index> layers;
  std::optional<Index> epochs;
  std::optional<Index> batch_size;
  std::optional<double> rate;
  std::string init;
  std::uint64_t seed = 0;
  Index threads = 0;
  bool validate = false;
  bool bfloat16 = false;
  bool int16 = false;
  std::string report;
  std::string save;
  std::string load;
  std::string checkpoint;
};

example::Recipe choose_recipe(const Flags& flags, Index image_size) {
  example::Recipe recipe =
      flags.recipe == "best" ? example::make_best_recipe(flags.rate, image_size, flags.threads != 1)
      : flags.recipe == "fast" ? example::make_fast_recipe(flags.rate)
                               : example::make_classic_recipe(flags.rate);
  if (!flags.init.empty())
    recipe.network.init = flags.init == "auto" ? ffwd::Init::Auto : ffwd::Init::StandardNormal;
  if (!flags.load.empty()) recipe.training.epochs = 0;
  if (flags.epochs) recipe.training.epochs = *flags.epochs;
  if (flags.batch_size) recipe.training.batch_size = *flags.batch_size;
  recipe.network.seed = recipe.training.seed = flags.seed;
  recipe.training.threads = flags.threads;
  if (flags.bfloat16) recipe.training.precision = ffwd::Precision::Bfloat16;
  if (flags.int16) recipe.training.precision = ffwd::Precision::Int16;
  return recipe;
}

ffwd::Network<float> make_network(const Flags& flags, const example::Recipe& recipe,
                                  const ffwd::Dataset<float>& data) {
  if (!flags.load.empty()) return example::load_model<float>(flags.load);
  std::vector<Index> sizes = recipe.hidden;
  sizes.insert(sizes.begin(), data.inputs.rows());
  sizes.push_back(data.targets.rows());
  return ffwd::Network<float>(flags.layers.empty() ? sizes : flags.layers, recipe.network);
}

// Prints each epoch's score and, on a terminal, the estimated remaining time.
ffwd::EpochCallback make_epoch_reporter(Index test_count, bool is_interactive) {
  return [=](const ffwd::EpochReport& report) {
    if (is_interactive) std::cerr << "\r\033[K";
    std::cout << "Epoch " << report.epoch << " : "
              << std::lround(report.validation_accuracy.value_or(0) *
                             static_cast<double>(test_count))
              << " / " << test_count << std::endl;
    if (is_interactive && report.epochs_left > 0) {
      std::cerr << report.epochs_left << " to go, about "
                << std::ceil(report.seconds * static_cast<double>(report.epochs_left)) << " s"
                << std::flush;
    }
  };
}

volatile std::sig_atomic_t interrupted = 0;

// Prints an epoch only after its checkpoint is saved, and defers SIGINT during the save.
ffwd::History train_with_checkpoint(ffwd::Network<float>& net, const ffwd::Samples<float>& inputs,
                                    const ffwd::Samples<float>& targets,
                                    ffwd::TrainOptions<float> options, const std::string& path) {
  const ffwd::EpochCallback print_report = options.on_epoch;
  options.on_epoch = [](const ffwd::EpochReport&) {
    std::signal(SIGINT, [](int) { interrupted = 1; });
  };
  bool has_trained = false;
  ffwd::History history =
      ffwd::train(net, inputs, targets, options,
                  {.path = path, .on_saved = [&](const ffwd::EpochReport& report) {
                     print_report(report);
                     has_trained = true;
                     std::signal(SIGINT, SIG_DFL);
                     if (interrupted != 0) std::raise(SIGINT);
                   }});
  if (!has_trained && !history.epochs.empty())
    print_report(history.epochs.back());  // The checkpoint's run was complete.
  return history;
}

void check_paths(const Flags& flags) {
  for (const std::string& output_path : {flags.report, flags.save}) {
    if (!output_path.empty()) ffwd::detail::check_writable(output_path);
  }
  if (example::get_format(flags.checkpoint) != example::Format::safetensors)
    throw ffwd::Error("--checkpoint is " + flags.checkpoint +
                      ", but a checkpoint is a safetensors file; use another extension");
  for (const std::string& preserved_path : {flags.data, flags.checkpoint})
    example::check_distinct(preserved_path, flags.save);
  for (const std::string& preserved_path : {flags.data, flags.load, flags.save, flags.checkpoint})
    example::check_distinct(preserved_path, flags.report);
}

// A high learning rate or large initial weights can saturate a sigmoid output. The initial weights
// affect at most two digits, so more failures at a raised rate are attributed to the rate alone.
void warn_about_saturated_digits(const Flags& flags, const std::vector<Index>& digits) {
  if (digits.empty()) return;
  const bool is_rate_raised = flags.rate.value_or(0) > example::classic_rate;
  const bool has_large_weights = flags.init != "auto" && flags.load.empty();
  std::cerr << (digits.size() == 1 ? "The digit " : "The digits ") << digits[0];
  for (std::size_t i = 1; i < digits.size(); ++i) std::cerr << ", " << digits[i];
  std::cerr << (digits.size() == 1 ? " was" : " were")
            << " never learned. An output is saturated near 0, where the sigmoid is flat and the "
            << "quadratic cost gives almost no gradient.";
  if (is_rate_raised) {
    std::cerr << ffwd::detail::str_cat({" A rate of ", flags.rate.value_or(0),
                                        " can cause this; lower --rate towards the recipe's ",
                                        example::classic_rate, "."});
  }
  if (has_large_weights && (!is_rate_raised || digits.size() <= 2))
    std::cerr << " With some seeds the large initial weights cause this; --init auto avoids it.";
  std::cerr << '\n';
}

void run(const Flags& flags) {
  const auto start_time = std::chrono::steady_clock::now();
  const bool is_interactive = ffwd::detail::is_terminal(stderr);
  check_paths(flags);
  auto mnist = ffwd::load_mnist<float>(flags.data);
  example::Recipe recipe = choose_recipe(flags, example::get_image_size(mnist.train.inputs));
  ffwd::Network<float> net = make_network(flags, recipe, mnist.train);

  const Index validation_count = flags.validate ? mnist.train.inputs.cols() / 6 : 0;
  const Index train_count =
      std::min(recipe.max_image_count, mnist.train.inputs.cols() - validation_count);
  if (flags.validate)
    mnist.test = {mnist.train.inputs.rightCols(validation_count),
                  mnist.train.targets.rightCols(validation_count)};
  if (mnist.test.inputs.rows() != net.input_size() ||
      mnist.test.targets.rows() != net.output_size()) {
    throw ffwd::Error(
        ffwd::detail::str_cat({"the data has ", mnist.test.inputs.rows(), " pixels and ",
                               mnist.test.targets.rows(), " classes but the network has ",
                               net.input_size(), " inputs and ", net.output_size(), " outputs"}));
  }
  recipe.training.validation = mnist.test;  // reported only; not used for model selection
  recipe.training.on_epoch = make_epoch_reporter(mnist.test.inputs.cols(), is_interactive);
  const auto inputs = mnist.train.inputs.leftCols(train_count);
  const auto targets = mnist.train.targets.leftCols(train_count);
  const ffwd::History history =
      flags.checkpoint.empty()
          ? ffwd::train(net, inputs, targets, recipe.training)
          : train_with_checkpoint(net, inputs, targets, recipe.training, flags.checkpoint);
  if (!flags.save.empty()) example::save_model(net, flags.save);

  const ffwd::Matrix<float> outputs =
      net.feedforward(mnist.test.inputs, {.threads = flags.threads});
  const auto misclassifications = example::find_misclassifications(outputs, mnist.test.targets);
  const Index test_count = outputs.cols();
  if (history.epochs.empty())
    std::cout << "Score : " << test_count - std::ssize(misclassifications) << " / " << test_count
              << '\n';
  if (is_interactive) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_time;
    std::println(std::cerr,
                 "Done in {:.2f} s. The most confident misclassifications:", elapsed.count());
    example::draw_misclassifications(misclassifications, mnist.test.inputs);
  }
  if (flags.recipe == "classic" && !history.epochs.empty())
    warn_about_saturated_digits(
        flags, example::find_saturated_digits(misclassifications, outputs, mnist.test.targets));
  if (!flags.report.empty())
    example::write_report(flags.report, net, history, mnist.test, misclassifications,
                          flags.validate ? "validation" : "test");
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Trains a classifier of handwritten digits.", "ffwd-mnist");
  app.footer("Example:\n  ffwd-mnist --data mnist --recipe fast --save digits.onnx");
  app.add_option("--data", flags.data, "A directory of IDX files, or mnist.pkl.gz")->required();
  app.add_option("--recipe", flags.recipe,
                 "classic (the default; 95%), fast (98%) or best (99.5%, in minutes)")
      ->transform(CLI::IsMember({"classic", "fast", "best"}, CLI::ignore_case));
  app.add_option("--layers", flags.layers,
                 "The sizes, inputs first; 784,30,10 in the classic recipe")
      ->delimiter(',')
      ->transform(example::decimal_integer);
  app.add_option("--epochs", flags.epochs, "30 in the classic recipe")
      ->transform(example::decimal_integer);
  app.add_option("--batch-size", flags.batch_size, "10 in the classic recipe")
      ->transform(example::decimal_integer);
  app.add_option("--rate", flags.rate, "The learning rate; 3 in the classic recipe");
  app.add_option("--init", flags.init,
                 "The initial weights: standard normal, or scaled to each layer")
      ->transform(CLI::IsMember({"normal", "auto"}, CLI::ignore_case));
  app.add_option("--seed", flags.seed, "For the initial weights and the shuffles")
      ->transform(example::decimal_integer);
  app.add_option("--threads", flags.threads,
                 "The maximum thread count; 0, the default, selects it automatically")
      ->transform(example::decimal_integer);
  app.add_flag("--bfloat16", flags.bfloat16,
               "Use bfloat16 matrix multiplication in training, where that is faster");
  app.add_flag("--int16", flags.int16, "The same with 16-bit integers, on any x86 processor")
      ->excludes("--bfloat16");
  app.add_flag("--validate", flags.validate,
               "Score on the last sixth of the training images, not on the test set");
  app.add_option("--report", flags.report, "Write an HTML page about the result");
  app.add_option("--save", flags.save,
                 "Write the trained network: .onnx, .h or .c (C), or else safetensors");
  app.add_option("--load", flags.load, "Score a saved network or, with --epochs, train it further")
      ->excludes("--layers")
      ->excludes("--init");
  app.add_option("--checkpoint", flags.checkpoint,
                 "Save after each epoch, and resume from this file if it exists");
  return example::run(app, argc, argv, [&] { run(flags); });
}
