// ffwd-features [options|precision|solvers|files|scale]: the cost of optional features.
#include <cstdio>
#include <ffwd/io/model_io.hpp>
#include <ffwd/onnx.hpp>
#include <ffwd/solvers.hpp>
#include <fstream>
#include <memory>
#include <random>

#include <ffwd/ffwd.hpp>
#include <ffwd/mnist.hpp>
#include "functions.hpp"
#include "timing.hpp"
#include "workload.hpp"

namespace {

using namespace ffwd;

// The time of a tutorial epoch with each option, relative to the default options.
void time_options() {
  const bench::Workload workload{.name = "",
                                 .sizes = {784, 128, 10},
                                 .sample_count = 60'000,
                                 .inputs = bench::InputType::mnist};
  const auto data = bench::make_data<float>(workload);
  const auto inputs = samples(data.inputs, 784);
  const auto targets = samples(data.targets, 10);
  const std::vector<std::pair<std::string, TrainOptions<float>>> options{
      {"none", {}},
      {"dropout", {.dropout = 0.2}},
      {"sample weights", {.sample_weights = std::vector(60'000, 0.5)}},
      {"class weights", {.class_weights = std::vector(10, 0.5)}},
      {"scaling", {}},
      {"l1 and l2", {.l1 = 1e-6, .l2 = 1e-5}},
      {"clipping", {.clip_norm = 1}},
      {"a schedule", {.schedule = Cosine{.floor = 0.5}}},
      {"a frozen first layer", {.layer_rates = {0, 1}}}};
  std::vector<std::function<void()>> epochs;
  for (auto [name, train_options] : options) {
    const auto net = std::make_shared<Network<float>>(
        workload.sizes, NetworkOptions<float>{.hidden = Relu{}, .output = Softmax{}});
    if (name == "scaling") fit_scaling(*net, inputs);
    train_options.threads = 1;
    epochs.emplace_back([&, net, trainer = std::make_shared<Trainer<float>>(*net, train_options)] {
      trainer->epoch(inputs, targets);
    });
  }
  const std::vector<double> times = bench::measure_interleaved(epochs, 9);
  for (std::size_t i = 1; i < times.size(); ++i)
    std::printf("%-22s %+.0f%%\n", options[i].first.c_str(), 100 * (times[i] / times[0] - 1));
}

// The accuracy loss of reduced precision, and its single-sample speedup.
void measure_precision() {
  const char* const directory = std::getenv("MNIST_DIR");
  const auto mnist = load_mnist<float>(directory == nullptr ? "MNIST_DIR" : directory);
  for (const Index width : {128, 512}) {
    Network<float> net({784, width, width, 10}, {.hidden = Relu{}, .output = Softmax{}});
    train(net, mnist.train, {.epochs = 4, .batch_size = 128, .schedule = OneCycle{}});
    Matrix<float> outputs(10, mnist.test.inputs.cols());
    Predictor<float>(net, {.precision = Precision::Int8})(mnist.test.inputs, outputs);
    const Eigen::ArrayXf target_outputs = outputs.cwiseProduct(mnist.test.targets).colwise().sum();
    std::printf("MNIST, width %td: %.2f%% in float, %.2f%% in int8\n", width,
                100 * accuracy(net, mnist.test),
                100 * (target_outputs.transpose() == outputs.colwise().maxCoeff().array())
                          .cast<double>()
                          .mean());
  }

  const Dataset<float> data = bench::functions[0].generate_samples(51'200, 1);
  for (const Precision precision : {Precision::Full, Precision::Bfloat16}) {
    Network<float> net({8, 128, 128, 128, 1}, {.hidden = Tanh{}, .output = Identity{}});
    fit_scaling(net, data);
    train(net, data,
          {.epochs = 20,
           .batch_size = 256,
           .optimizer = Soap{},
           .schedule = OneCycle{},
           .precision = precision});
    const Dataset<float> held_out = bench::functions[0].generate_samples(5000, 2);
    std::printf(
        "borehole, trained in %s: RMSE %.2g; predicting in bfloat16 is off by %.2g, in int8 by "
        "%.2g\n",
        precision.name().data(), rmse(net, held_out),
        precision_error(net, held_out.inputs, Precision::Bfloat16).rms,
        precision_error(net, held_out.inputs, Precision::Int8).rms);
  }

  bench::Workload workload{.name = "", .sizes = {1024, 1024, 1024, 16}, .sample_count = 50};
  const auto samples = bench::make_data<float>(workload);
  const auto full = bench::make_ffwd_runner(workload, samples, 1);
  workload.precision = bench::PrecisionType::int8;
  const auto int8_runner = bench::make_ffwd_runner(workload, samples, 1);
  const auto times =
      bench::measure_interleaved({[&] { full->run(bench::Task::predict_chain); },
                                  [&] { int8_runner->run(bench::Task::predict_chain); }},
                                 101, 0.5);
  std::printf("One sample through 1024-1024-1024-16: int8 is %.1f times as fast\n",
              times[0] / times[1]);
}

Dataset<double> sample_franke_function(Index count, std::uint64_t seed) {
  detail::Random random(seed);
  Dataset<double> data{Matrix<double>::NullaryExpr(2, count, [&] { return random.uniform(); })};
  const Eigen::ArrayXXd x = 9 * data.inputs.row(0);
  const Eigen::ArrayXXd y = 9 * data.inputs.row(1);
  data.targets = 0.75 * (-((x - 2).square() + (y - 2).square()) / 4).exp() +
                 0.75 * (-(x + 1).square() / 49 - (y + 1) / 10).exp() +
                 0.5 * (-((x - 7).square() + (y - 3).square()) / 4).exp() -
                 0.2 * (-(x - 4).square() - (y - 7).square()).exp();
  return data;
}

// Each other method's time limit is the time that Levenberg-Marquardt took.
void time_solvers() {
  const Dataset<double> data = sample_franke_function(2000, 1);
  const Dataset<double> held_out = sample_franke_function(2000, 2);
  Network<double> initial_net({2, 20, 20, 1}, {.hidden = Tanh{}, .output = Identity{}});
  fit_scaling(initial_net, data);
  const auto report = [&](const char* name, const auto& fit) {
    Network<double> net = initial_net;
    const double seconds = bench::measure_seconds([&] { fit(net); });
    std::printf("%-28s %.2f s, held-out mean squared error %.1e\n", name, seconds,
                std::pow(rmse(net, held_out), 2));
    return seconds;
  };
  const double time_limit =
      report("Levenberg-Marquardt", [&](auto& net) { levenberg_marquardt(net, data); });
  double elapsed_seconds = 0;
  const auto stop_at_time_limit = [&](const EpochReport& epoch) {
    return (elapsed_seconds = epoch.epoch == 0 ? 0 : elapsed_seconds + epoch.seconds) < time_limit
               ? Control::Continue
               : Control::Stop;
  };
  report("L-BFGS", [&](auto& net) {
    lbfgs(net, data, {.iterations = 1'000'000, .on_epoch = stop_at_time_limit});
  });
  report("Adam", [&](auto& net) {
    train(net, data, {.epochs = 1'000'000, .on_epoch = stop_at_time_limit});
  });
  const auto cosine = [&](Index /*step*/) {
    return Cosine::interpolate(1, 0, elapsed_seconds / time_limit);
  };
  report("Adam at 0.01, with a cosine", [&](auto& net) {
    train(net, data,
          {.epochs = 1'000'000,
           .optimizer = Adam{.rate = 0.01},
           .schedule = cosine,
           .on_epoch = stop_at_time_limit});
  });
}

// Loading a 100 MB model, relative to reading its file into newly allocated memory.
void time_files() {
  const std::string path = (std::filesystem::temp_directory_path() /
                            detail::str_cat({"ffwd-bench-", std::random_device()()}))
                               .string();
  for (const bool is_onnx : {false, true}) {
    const Network<float> net({3536, 3536, 3536});
    const double save_seconds =
        bench::measure_seconds([&] { is_onnx ? save_onnx(net, path) : save(net, path); });
    const auto read = [&, size = std::filesystem::file_size(path)] {
      std::ifstream(path, std::ios::binary)
          .read(std::unique_ptr<char[]>(new char[size]).get(), static_cast<std::streamsize>(size));
    };
    const auto times = bench::measure_interleaved(
        {read, [&] { is_onnx ? load_onnx<float>(path) : load<float>(path); }}, 7);
    std::printf("%-12s saved in %.0f ms, loaded in %.0f ms: %.2f times a read\n",
                is_onnx ? "ONNX" : "safetensors", 1e3 * save_seconds, 1e3 * times[1],
                times[1] / times[0]);
  }
  std::filesystem::remove(path);
}

// Each entry point on 100,000 samples and on ten times as many.
void time_scale() {
  const Network<float> initial_net({40, 90, 7}, {.hidden = Gelu{}, .output = Softmax{}});
  const Eigen::VectorXi labels = Vector<float>::LinSpaced(1'000'000, 0, 6).cast<int>();
  const Dataset<float> large{Matrix<float>::Random(40, labels.size()), one_hot<float>(labels, 7)};
  const Dataset<float> small{large.inputs.leftCols(100'000), large.targets.leftCols(100'000)};
  const auto report = [&](const char* name, const auto& call) {
    const auto bind_data = [&](const Dataset<float>& data) {
      return [&] {
        Network<float> net = initial_net;
        call(net, data);
      };
    };
    const auto times = bench::measure_interleaved({bind_data(small), bind_data(large)}, 3);
    std::printf("%-18s %5.0f ns a sample, and %.1f times as long\n", name, times[0] * 1e4,
                times[1] / times[0]);
  };
  report("train", [](auto& net, auto& data) { train(net, data, {.epochs = 1}); });
  report("one step", [](auto& net, auto& data) { Trainer<float>(net).step(data); });
  report("feedforward", [](auto& net, auto& data) { net.feedforward(data.inputs); });
  report("Predictor", [](auto& net, auto& data) {
    (Predictor<float>(net))(data.inputs, Matrix<float>(7, data.inputs.cols()));
  });
  report("input_gradient",
         [](auto& net, auto& data) { input_gradient(net, data.inputs, data.targets); });
  report("accuracy", [](auto& net, auto& data) { accuracy(net, data); });
  report("mean_cost", [](auto& net, auto& data) { mean_cost(net, data); });
  report("r_squared", [](auto& net, auto& data) { r_squared(net, data); });
  report("fit_scaling", [](auto& net, auto& data) { fit_scaling(net, data.inputs); });
  report("split", [](auto& /*net*/, auto& data) { split(data); });
  // As in split, a large copy incurs page faults, whereas a small one reuses heap pages.
  const float* volatile sink = nullptr;
  report("a plain copy",
         [&](auto& /*net*/, auto& data) { sink = Dataset<float>(data).inputs.data(); });
}

}  // namespace

int main(int argc, char** argv) {
  for (const auto& [name, run_benchmark] : {std::pair("options", &time_options),
                                            {"precision", &measure_precision},
                                            {"solvers", &time_solvers},
                                            {"files", &time_files},
                                            {"scale", &time_scale}}) {
    if (argc == 1 || argv[1] == std::string_view(name)) run_benchmark();
  }
}
