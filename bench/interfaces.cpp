// ffwd-interfaces: times each architecture with each API, on one thread. A cell is the nanoseconds
// per sample per 1,000 parameters, and then the time ratio for 10 times the samples. For files it
// is the nanoseconds per parameter.
#include <Eigen/SparseCore>
#include <cstdio>
#include <ffwd/c_export.hpp>
#include <ffwd/conditions.hpp>
#include <ffwd/fit.hpp>
#include <ffwd/io.hpp>
#include <ffwd/onnx.hpp>
#include <ffwd/solvers.hpp>
#include <sstream>

#include "timing.hpp"

namespace {

using ffwd::Index;
using Network = ffwd::Network<float>;
using Matrix = ffwd::Matrix<float>;
using Options = ffwd::TrainOptions<float>;

struct Data {
  Data(Index inputs, Index count)
      : x(Matrix::Random(inputs, count)),
        y(x.topRows(3).array().sin()),
        jacobians(Matrix::Zero(3 * inputs, count)),
        sparse((x.array() > 0.8F).select(x, 0).sparseView()) {}

  Matrix x;
  Matrix y;
  Matrix jacobians;
  Eigen::SparseMatrix<float> sparse;
};

using Call = std::function<void(Network&, const Data&)>;

void time_calls(const Network& initial_net, const std::vector<Call>& calls) {
  const auto parameter_count = static_cast<double>(initial_net.parameter_count());
  const auto count = std::clamp<Index>(std::llround(1e8 / parameter_count), 500, 20'000);
  const Data small_data(initial_net.input_size(), count);
  const Data large_data(initial_net.input_size(), 10 * count);
  for (const Call& call : calls) {
    const auto bind_data = [&](const Data& data) {
      return [&] {
        Network net = initial_net;
        call(net, data);
      };
    };
    try {
      const auto times =
          bench::measure_interleaved({bind_data(small_data), bind_data(large_data)}, 3);
      std::printf(" | %.0f, %.0f", times[1] * 1e11 / parameter_count / static_cast<double>(count),
                  times[1] / times[0]);
    } catch (const ffwd::Error&) {
      std::printf(" | refused");
    }
  }
}

Options make_epoch_options(Options options) {
  options.epochs = 1;
  options.batch_size = 128;
  options.threads = 1;
  return options;
}

void time_training(const Network& initial_net) {
  const auto make_call = [](const Options& options) {
    return [=](Network& net, const Data& data) {
      train(net, data.x, data.y, make_epoch_options(options));
    };
  };
  const auto steps = [](Network& net, const Data& data) {
    ffwd::Trainer<float> trainer(net, {.threads = 1});
    for (Index i = 0; i + 32 <= data.x.cols(); i += 32)
      trainer.step(data.x.middleCols(i, 32), data.y.middleCols(i, 32));
  };
  const auto sparse = [](Network& net, const Data& data) {
    train(net, data.sparse, data.y, make_epoch_options({}));
  };
  const auto jacobians = [](Network& net, const Data& data) {
    train(net, data.x, data.y, make_epoch_options({.target_jacobians = data.jacobians}));
  };
  const auto condition = [](Network& net, const Data& data) {
    const auto laplacian = [](const auto& u, const auto& /*x*/) { return u.dd(0, 0) + u.dd(1, 1); };
    train(net, {ffwd::Condition(data.x, laplacian)}, make_epoch_options({}));
  };
  const auto solver = [](Network& net, const Data& data) {
    lbfgs(net, data.x, data.y, {.iterations = 1, .threads = 1});
  };
  time_calls(initial_net, {make_call({}), steps, make_call({.optimizer = ffwd::Soap{}}),
                           make_call({.precision = ffwd::Precision::Bfloat16}), sparse, jacobians,
                           condition, solver});
}

void time_prediction(const Network& initial_net) {
  const auto make_call = [](ffwd::PredictorOptions options, auto Data::* inputs) {
    return [=](Network& net, const Data& data) {
      Matrix y(3, data.x.cols());
      ffwd::Predictor<float>(net, options)(data.*inputs, y);
    };
  };
  time_calls(initial_net, {make_call({}, &Data::x), make_call({.max_batch = 1}, &Data::x),
                           make_call({.precision = ffwd::Precision::Int8}, &Data::x),
                           make_call({}, &Data::sparse)});

  const std::string onnx = ffwd::detail::onnx::encode_model(initial_net);
  const auto save_and_load = [&] {
    std::stringstream file;
    save(initial_net, file);
    ffwd::load<float>(file);
  };
  for (const double time :
       bench::measure_interleaved({save_and_load, [&] { ffwd::load_onnx<float>(std::span(onnx)); },
                                   [&] { to_c(initial_net); }},
                                  3))
    std::printf(" | %.0f", time * 1e9 / static_cast<double>(initial_net.parameter_count()));
}

}  // namespace

int main() {
  using namespace ffwd;
  std::vector<std::pair<const char*, ffwd::Network<float>>> networks;
  for (const int width : {21, 300}) {
    const Residual block{LayerNorm{}, Dense{2 * width, Gelu{}}, Dense{width}};
    networks.push_back({"chain", {11, {{width, Tanh{}}, {width, Tanh{}}, Dense{3}}}});
    networks.push_back({"residual", {11, {Dense{width}, block, RmsNorm{}, Dense{3}}}});
    networks.push_back(
        {"Fourier", {11, {FourierFeatures{width / 2}, {width, Silu{}}, AppendInputs{}, Dense{3}}}});
  }
  const Data table(7, 3000);
  networks.emplace_back("tabular", fit(table.x, table.y, {.effort = 0.4, .tabular = true}).network);

  const auto print_table = [&](const std::vector<const char*>& titles, const auto& time) {
    std::printf("| Network, parameters");
    for (const char* title : titles) std::printf(" | %s", title);
    std::printf(" |\n|---");
    for (std::size_t i = 0; i < titles.size(); ++i) std::printf("|---");
    std::puts("|");
    for (const auto& [name, net] : networks) {
      std::printf("| %s, %td", name, net.parameter_count());
      time(net);
      std::puts(" |");
    }
    std::puts("");
  };
  print_table({"`train`", "`step`", "`Soap`", "bfloat16", "Sparse", "Gradient data", "A Laplacian",
               "`lbfgs`"},
              time_training);
  print_table({"`Predictor`", "One by one", "int8", "Sparse", "Save and load", "From ONNX", "To C"},
              time_prediction);
}
