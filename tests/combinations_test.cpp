// Draws a random network, data set and options, and runs training, checkpointing, serialization and
// prediction. Each draw must agree with an independent result, or be rejected as docs/limits.md
// specifies.
#include <Eigen/SparseCore>
#include <ffwd/c_export.hpp>
#include <ffwd/conditions.hpp>
#include <ffwd/io.hpp>
#include <ffwd/onnx.hpp>

#include "support/files.hpp"
#include "support/layered.hpp"
#include "support/random_graph.hpp"
#include "support/support.hpp"

namespace combinations_test {

enum Feature {
  dropout,
  clip,
  average,
  l2,
  weights,
  jacobians,
  transform,
  schedule,
  frozen,
  reduced_precision,
  feature_count
};

// A tiny chain has at most four samples, so that it takes the fused step.
enum class Architecture { Layered, Graph, TinyChain };

struct Draw {
  Draw(std::uint64_t seed, Architecture kind) : architecture(kind), random(seed) {
    for (bool& feature : has) feature = one_in(4);
    const bool is_chain = net.parameter_count() > 5000;
    if (is_chain) has[jacobians] = has[jacobians] && one_in(3);  // They are slow at this size.
    if (one_in(2)) fit_scaling(net, data.inputs);
    target_jacobians =
        test::make_random_matrix<float>(net.input_size() * net.output_size(), size, seed);
    for (Index i = 0; i < size; ++i) factors.push_back(2 * random.uniform());
  }

  bool one_in(std::uint32_t count) { return random.draw_index(count) == 0; }

  Network<float> draw_network() {
    if (architecture == Architecture::TinyChain)
      return Network<float>({3, 1 + random.draw_index(16), 1 + random.draw_index(5)},
                            {.hidden = Tanh{}, .output = Identity{}});
    if (architecture == Architecture::Graph) {
      const bool has_batch_norm = one_in(2);
      const bool has_dropout = one_in(2);
      return test::make_random_graph<float>(random.bits(), has_batch_norm, has_dropout);
    }
    const auto architecture_index =
        static_cast<int>(random.draw_index(test::layered_network_count + 2));
    if (architecture_index < test::layered_network_count)
      return test::make_layered_network<float>(architecture_index, one_in(2) ? 5 : 18);
    return Network<float>(
        {100, 130, 4},
        {.hidden = Tanh{}, .output = one_in(2) ? Activation<float>(Softmax{}) : Identity{}});
  }

  // The drawn options, without `omitted_feature`.
  TrainOptions<float> options(int omitted_feature = feature_count) const {
    const auto is_on = [&](Feature feature) { return has[feature] && feature != omitted_feature; };
    const Optimizer<float> optimizers[] = {Sgd{.momentum = 0.5}, AdamW{},
                                           Soap{.rate = 0.001, .largest_side = 40}, SparseAdam{}};
    TrainOptions<float> result{.epochs = 2,
                               .batch_size = batch_size,
                               .cost = Quadratic{},
                               .optimizer = optimizers[optimizer],
                               .threads = threads};
    if (is_on(dropout)) result.dropout = 0.2;
    if (is_on(clip)) result.clip_norm = 1e-3;
    if (is_on(average)) result.average = 0.9;
    if (is_on(l2)) result.l2 = 0.05;
    if (is_on(weights)) result.sample_weights = factors;
    if (is_on(jacobians)) result.target_jacobians = target_jacobians;
    if (is_on(transform))
      result.transform = [](auto inputs, auto /*targets*/, std::uint64_t /*seed*/) {
        inputs *= 0.5F;
      };
    if (is_on(schedule)) result.schedule = StepDecay{.factor = 0.5, .epochs = 1};
    if (is_on(frozen)) result.layer_rates.assign(static_cast<std::size_t>(net.depth()), 0.5);
    if (is_on(frozen)) result.layer_rates[0] = 0;
    if (is_on(reduced_precision)) result.precision = get_16_bit_precision();
    return result;
  }

  Precision get_16_bit_precision() const {
    return size % 2 == 0 ? Precision::Bfloat16 : Precision::Int16;
  }

  // Whether a step computes another function than feedforward().
  bool has_training_layers() const {
    return std::ranges::any_of(detail::Access::model(net).layers(), [](const auto& layer) {
      return layer.op().get_traits().is_random || layer.op().get_traits().uses_batch_statistics;
    });
  }

  // A substring of the message of each error that applies.
  std::vector<std::string> get_expected_errors() const {
    const detail::Model<float>& model = detail::Access::model(net);
    const auto takes_dropout = [&](const auto& layer) {
      return detail::takes_dropout(*model.graph, layer);
    };
    std::vector<std::string> all;
    if (has[dropout] && std::ranges::none_of(model.layers(), takes_dropout))
      all.emplace_back("no hidden units");
    if (optimizer == 3 && !model.layers()[0].op().get_traits().is_dense &&
        std::ranges::none_of(model.layout().tensors, &detail::ParameterInfo::is_table))
      all.emplace_back("begins with a Dense");
    if (has[jacobians] && has_training_layers()) all.emplace_back("cannot be trained with");
    if (has[jacobians] && has[transform]) all.emplace_back("transform cannot change");
    if (has[jacobians] && has[dropout]) all.emplace_back("it must be 0");
    if (has[transform] && is_sparse) all.emplace_back("transform");
    return all;
  }

  // The arguments after the options are a checkpoint, or nothing.
  template <class... Rest>
  Network<float> train_copy(const TrainOptions<float>& train_options, const Rest&... rest) const {
    Network<float> copy = net;
    if (is_sparse)
      train(copy, Eigen::SparseMatrix<float>(data.inputs.sparseView()), data.targets, train_options,
            rest...);
    else
      train(copy, data, train_options, rest...);
    return copy;
  }

  Architecture architecture;
  detail::Random random;
  Network<float> net = draw_network();
  Index size = architecture == Architecture::TinyChain ? 1 + random.draw_index(4)
                                                       : 40 + random.draw_index(60);
  Index batch_size = one_in(2) ? (size % 3 == 0 ? 4 : 7) : 32;
  Index threads = 1 + random.draw_index(3);
  std::uint32_t optimizer = random.draw_index(4);
  bool is_sparse = one_in(2);
  // A few sparse samples could be all zeros, which the transform would not change.
  Dataset<float> data = test::make_random_data(net, size, one_in(2) && size > 4 ? 0.3 : 1);
  bool has[feature_count] = {};
  Matrix<float> target_jacobians;
  std::vector<double> factors;
};

Network<double> convert_to_double(const Network<float>& net) {
  std::stringstream file;
  save(net, file);
  return load<double>(file);
}

// The cost from its definition, using only feedforward().
double compute_reference_cost(const Network<double>& net, const Draw& draw) {
  const Matrix<double> x = draw.data.inputs.cast<double>() * (draw.has[transform] ? 0.5 : 1);
  Eigen::ArrayXd costs =
      (net.feedforward(x) - draw.data.targets.cast<double>()).colwise().squaredNorm();
  for (Index j = 0; draw.has[jacobians] && j < x.rows(); ++j) {
    const double unit = input_scaling(net) ? input_scaling(net).value().deviation[j] : 1;
    const Vector<double> h = 1e-4 * Vector<double>::Unit(x.rows(), j);
    const Matrix<double> derivatives =
        (net.feedforward(x.colwise() + h) - net.feedforward(x.colwise() - h)) / 2e-4;
    const Matrix<double> expected =
        draw.target_jacobians(Eigen::seqN(j, net.output_size(), x.rows()), Eigen::indexing::all)
            .cast<double>();
    costs += (unit * (derivatives - expected)).colwise().squaredNorm().array();
  }
  if (draw.has[weights]) costs *= Eigen::Map<const Eigen::ArrayXd>(draw.factors.data(), draw.size);
  return costs.mean() / 2;
}

// One full-batch SGD step gives the gradient. Its product with a
// random direction must equal the central difference along that direction.
void check_gradient(const Draw& draw) {
  TrainOptions<float> options = draw.options();
  options = {.epochs = 1,
             .batch_size = draw.size,
             .cost = Quadratic{},
             .optimizer = Sgd{.rate = 1},
             .sample_weights = options.sample_weights,
             .transform = options.transform,
             .threads = options.threads,
             .precision = options.precision,
             .target_jacobians = options.target_jacobians};
  Network<double> net = convert_to_double(draw.net);
  const Vector<double> start = net.parameters();
  const Vector<double> gradient = start - draw.train_copy(options).parameters().cast<double>();
  const Vector<double> direction =
      test::make_random_matrix<double>(start.size(), 1, 99 + static_cast<std::uint64_t>(draw.size));
  const auto compute_cost_at = [&](double distance) {
    net.set_parameters(start + distance * direction);
    return compute_reference_cost(net, draw);
  };
  CHECK(
      std::abs((compute_cost_at(1e-6) - compute_cost_at(-1e-6)) / 2e-6 - gradient.dot(direction)) <
      gradient.norm() * (draw.has[reduced_precision] ? 2e-2 : 2e-3));
}

void check_files_and_predictions(const Network<float>& net, Draw& draw,
                                 const test::TemporaryDirectory& directory) {
  const Matrix<float>& x = draw.data.inputs;
  const Matrix<double> expected = convert_to_double(net).feedforward(x.cast<double>());
  save_onnx(net, directory / "net.onnx");
  CHECK(test::compute_max_relative_error(load_onnx<float>(directory / "net.onnx").feedforward(x),
                                         expected) < 1e-4);
  CHECK_THAT(to_c(net, "m", {CWeights{static_cast<int>(draw.random.draw_index(3))}, true}),
             FFWD_CONTAINS("void m_jacobian("));

  const Precision precisions[] = {Precision::Full, draw.get_16_bit_precision(), Precision::Int8};
  Predictor<float> predictor(draw.net,
                             {precisions[draw.random.draw_index(3)], draw.random.draw_index(4)});
  predictor.update(net);
  Matrix<float> y(net.output_size(), draw.size);
  if (draw.is_sparse)
    predictor(Eigen::SparseMatrix<float>(x.sparseView()), y);
  else
    predictor(x, y);
  CHECK(test::compute_max_relative_error(y, expected) <
        (predictor.precision() == Precision::Full ? 1e-4 : 5e-2));
}

// Returns whether any of `expected_errors` applies, and if so checks that train_with() throws one
// before it saves anything.
bool check_rejection(const std::vector<std::string>& expected_errors,
                     const std::function<void(const Checkpoint&)>& train_with) {
  if (expected_errors.empty()) return false;
  const test::TemporaryDirectory directory;
  const std::string message =
      test::get_error_message([&] { train_with({.path = directory / "run"}); });
  CAPTURE(message);
  CHECK(std::ranges::any_of(expected_errors,
                            [&](const std::string& text) { return message.contains(text); }));
  CHECK(!test::fs::exists(directory / "run"));
  return true;
}

// A paused run that resumes with another thread count is bitwise identical to an uninterrupted one.
void check_resumption(Draw& draw, const Network<float>& uninterrupted,
                      const std::function<Network<float>(const Checkpoint&)>& train_with) {
  const test::TemporaryDirectory directory;
  const auto pause = [](const EpochReport&) { return Control::Stop; };
  CHECK(train_with({.path = directory / "run", .every = 1, .on_saved = pause}).parameters() !=
        uninterrupted.parameters());
  draw.threads = 4 - draw.threads;
  CHECK(train_with({.path = directory / "run"}).parameters() == uninterrupted.parameters());
}

void check_combination(int seed, Architecture architecture) {
  const test::IsaGuard isa(test::select_available_isa(seed));
  Draw draw(static_cast<std::uint64_t>(seed), architecture);
  CAPTURE(seed);
  const auto train_with = [&](const Checkpoint& checkpoint) {
    return draw.train_copy(draw.options(), checkpoint);
  };
  if (check_rejection(draw.get_expected_errors(), train_with)) return;
  if (!draw.has_training_layers()) check_gradient(draw);
  const Network<float> uninterrupted = draw.train_copy(draw.options());
  check_resumption(draw, uninterrupted, train_with);

  // No option is ignored. A precision is only a hint.
  for (int feature = 0; feature < reduced_precision; ++feature) {
    CAPTURE(feature);
    if (draw.has[feature])
      CHECK(draw.train_copy(draw.options(feature)).parameters() != uninterrupted.parameters());
  }
  check_files_and_predictions(uninterrupted, draw, test::TemporaryDirectory());
}

TEST_CASE("Any combination agrees with an independent result, or is rejected in advance",
          "[combinations]") {
  const int seed = GENERATE(Catch::Generators::range(0, 90));
  check_combination(seed, Architecture::Layered);
}

TEST_CASE("Any combination holds for random graphs too", "[combinations]") {
  const int seed = GENERATE(Catch::Generators::range(0, 40));
  check_combination(seed, Architecture::Graph);
}

TEST_CASE("Any combination holds for tiny chains too", "[combinations]") {
  const int seed = GENERATE(Catch::Generators::range(0, 60));
  check_combination(seed, Architecture::TinyChain);
}

TEST_CASE("Any combination trains a condition's coefficient, or is rejected in advance",
          "[combinations]") {
  const int seed = GENERATE(Catch::Generators::range(0, 30));
  CAPTURE(seed);
  const test::IsaGuard isa(test::select_available_isa(seed / 3));
  Draw draw(static_cast<std::uint64_t>(seed), Architecture{seed % 3});
  draw.is_sparse = false;
  draw.net.add_parameter("k", 1, 0.5);
  const Matrix<float>& x = draw.data.inputs;
  const Condition condition(
      x, [](const auto& u, const auto& /*x*/) { return u[0].d(0) - u.parameter("k") * u[0](); });
  const auto train_with = [&](const auto&... checkpoint) {
    Network<float> copy = draw.net;
    train(copy, draw.data, {condition}, draw.options(), checkpoint...);
    return copy;
  };
  std::vector<std::string> expected_errors = draw.get_expected_errors();
  if (draw.has[dropout]) expected_errors.emplace_back("it must be 0");
  if (draw.has_training_layers()) expected_errors.emplace_back("cannot be trained with");
  if (check_rejection(expected_errors, train_with)) return;
  check_resumption(draw, train_with(), train_with);

  // With r = u' − k u, the derivative of the mean of r² / 2 with respect to k is the mean of −r u.
  double expected = 0;
  for (const auto point : x.colwise()) {
    const double u = draw.net.feedforward(point)[0];
    expected -= (draw.net.jacobian(point)(0, 0) - 0.5 * u) * u / static_cast<double>(x.cols());
  }
  train(draw.net, {condition}, {.epochs = 1, .batch_size = draw.size, .optimizer = Sgd{.rate = 1}});
  CHECK(0.5 - draw.net.tensor("k")(0, 0) == Approx(expected).epsilon(1e-3).margin(1e-5));
}

}  // namespace combinations_test
