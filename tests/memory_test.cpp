// ffwd reads the values that Eigen would, and writes to nothing but its outputs.
#include <ffwd/solvers.hpp>

#include "support/allocations.hpp"
#include "support/support.hpp"

namespace {

template <class S>
using StridedMap = Eigen::Map<Matrix<S>, 0, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

// Memory that is filled with guard values, and holds one matrix with random strides.
template <class S>
struct Arena {
  static constexpr S guard = 12345;
  static constexpr Index margin = 40;
  detail::Random& random;
  Vector<S> memory{};

  // If `is_output` is true, each column is contiguous.
  StridedMap<S> store_matrix(const Matrix<S>& values, bool is_output = false) {
    const Index gap = random.draw_index(2) * random.draw_index(20);
    const std::uint32_t layout = is_output ? 0 : random.draw_index(3);
    const Index row_stride = layout == 0 ? 1 : layout == 1 ? 3 : values.cols() + gap;
    const Index col_stride = layout == 2 ? 1 : values.rows() * row_stride + gap;
    memory.setConstant(values.rows() * row_stride + values.cols() * col_stride + 2 * margin, guard);
    StridedMap<S> map(memory.data() + margin - random.draw_index(16), values.rows(), values.cols(),
                      {col_stride, row_stride});
    return map = values;
  }

  bool are_guards_intact(StridedMap<S> map) {
    map.setConstant(guard);
    return (memory.array() == guard).all();
  }
};

template <class S>
Network<S> make_random_network(detail::Random& random) {
  const auto width = [&] {
    return std::array{1, 2, 3, 7, 8, 10, 17, 40, 70, 700}[random.draw_index(10)];
  };
  const Activation<S> outputs[] = {Identity{}, Sigmoid{}, Softmax{}, LogSoftmax{}};
  std::vector<int> sizes(2 + random.draw_index(2));
  std::ranges::generate(sizes, width);
  if (sizes.size() == 3) sizes[1] = std::min(sizes[1], 70);
  Network<S> net(
      sizes, {.hidden = Relu{}, .output = outputs[random.draw_index(sizes.back() > 1 ? 4 : 2)]});
  if (random.draw_index(3) == 0) fit_scaling(net, test::make_random_matrix<S>(net.input_size(), 9));
  return net;
}

struct ShiftedSigmoid {
  static Range range() { return {1, 2}; }
  double value(double z) const { return 1 + 1 / (1 + std::exp(-z)); }
  double derivative(double /*z*/, double a) const { return (a - 1) * (2 - a); }
};

struct HeapAllocatingActivation {
  std::vector<double> gain{2};
  double value(double z) const { return gain[0] * z; }
  double derivative(double /*z*/, double /*a*/) const { return gain[0]; }
};

}  // namespace

TEMPLATE_TEST_CASE("Every entry point accepts strided memory and leaves the guard values intact",
                   "[memory]", float, double) {
  using S = TestType;
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  constexpr double max_error = 10 * test::tolerance<S>;
  detail::Random random(11);
  for (int trial = 0; trial < 40; ++trial) {
    const Network<S> net = make_random_network<S>(random);
    const bool large = net.parameter_count() > 20'000;
    const Index count = std::array{1, 2, 5, 7, 23, 210}[random.draw_index(large ? 4 : 6)];
    CAPTURE(trial, net.input_size(), net.output_size(), count);
    const Dataset<S> data = test::make_random_data(net, count, trial % 2 == 0 ? 1 : 0.2);
    Arena<S> in{random};
    Arena<S> out{random};
    Arena<S> other{random};
    const auto x = in.store_matrix(data.inputs);
    const Matrix<S> expected = net.feedforward(data.inputs);
    const Matrix<S> jacobian = net.jacobian(data.inputs.col(0));

    Predictor<S> predictor(net);
    auto y = out.store_matrix(0 * expected, true);
    predictor(x, y);
    CHECK(test::compute_max_relative_error(y, expected) < max_error);
    CHECK(out.are_guards_intact(y));
    auto jacobian_view = other.store_matrix(0 * jacobian);
    predictor.jacobian(x.col(0), y.col(0), jacobian_view);
    CHECK(test::compute_max_relative_error(jacobian_view, jacobian) < max_error);
    CHECK(other.are_guards_intact(jacobian_view));
    CHECK(out.are_guards_intact(y));

    const auto targets = out.store_matrix(data.targets);
    const Matrix<S> expected_vjp = input_gradient(net, data.inputs, data.targets);
    auto result = other.store_matrix(0 * data.inputs.col(0), true);
    predictor.input_gradient(x.col(0), targets.col(0), result);
    CHECK((result - expected_vjp.col(0)).norm() <= max_error * (1 + expected_vjp.norm()));
    CHECK(other.are_guards_intact(result));

    CHECK(test::compute_max_relative_error(net.feedforward(x), expected) < max_error);
    CHECK(test::compute_max_relative_error(net.jacobian(x.col(0)), jacobian) < max_error);
    CHECK(test::compute_max_relative_error(input_gradient(net, x, targets), expected_vjp) <
          max_error);
    CHECK(test::compute_max_relative_error(
              test::flatten_parameters(net.backprop(x.col(0), targets.col(0))),
              test::flatten_parameters(net.backprop(data.inputs.col(0), data.targets.col(0)))) <
          max_error);
    CHECK(std::abs(mean_cost(net, x, targets) / mean_cost(net, data) - 1) < max_error);
    CHECK(std::abs(rmse(net, x, targets) / rmse(net, data) - 1) < max_error);
    if (count > 4) CHECK(split(x, targets).train.inputs == split(data).train.inputs);

    const auto train_on = [&](const auto& inputs, const auto& train_targets) {
      Network<S> copy = net;
      if (trial % 4 == 0) clear_scaling(copy);
      if (trial % 4 == 0) fit_scaling(copy, inputs);
      train(copy, inputs, train_targets, {.epochs = 1, .batch_size = 4, .optimizer = Sgd{}});
      Trainer<S>(copy, {.optimizer = Sgd{}}).step(inputs, train_targets);
      if (!large) lbfgs(copy, inputs, train_targets, {.iterations = 1});
      return test::flatten_parameters(copy);
    };
    CHECK(test::compute_max_relative_error(train_on(x, targets),
                                           train_on(data.inputs, data.targets)) < 10 * max_error);
    CHECK((x == data.inputs && in.are_guards_intact(x)));
    CHECK((targets == data.targets && out.are_guards_intact(targets)));
  }
}

TEST_CASE("Outputs that alias the inputs are correct or rejected", "[memory]") {
  detail::Random random(12);
  int rejected_count = 0;
  for (int trial = 0; trial < 150; ++trial) {
    const Network<float> net = make_random_network<float>(random);
    const Index count =
        std::array{1, 7, 60, 450}[random.draw_index(net.parameter_count() > 20'000 ? 3 : 4)];
    const Index max_width = std::max(net.input_size(), net.output_size());
    const bool in_place = trial % 3 == 0;
    const auto view = [&](Vector<float>& memory, Index rows) {
      const Index stride =
          in_place ? max_width : rows + random.draw_index(2) * random.draw_index(9);
      return StridedMap<float>(memory.data() + (in_place ? 0 : random.draw_index(30)), rows, count,
                               {stride, 1});
    };
    Vector<float> memory = test::make_random_matrix<float>((max_width + 9) * count + 30, 1);
    const auto x = view(memory, net.input_size());
    auto y = view(memory, net.output_size());
    const Vector<float> before = memory;
    const Matrix<float> expected = net.feedforward(x);
    CAPTURE(trial, net.input_size(), net.output_size(), count);
    if (test::get_error_message([&] { (Predictor<float>(net))(x, y); }).find("overlap") !=
        std::string::npos) {
      ++rejected_count;
      CHECK((!in_place && memory == before));
    } else {
      CHECK(test::compute_max_relative_error(y, expected) < 1e-4);
    }
  }
  CHECK(rejected_count < 30);

  Predictor<float> predictor(Network<float>({3, 2}));
  Matrix<float> shared = Matrix<float>::Ones(2, 4);
  CHECK_THROWS_ERROR("share memory", predictor.jacobian(Eigen::Vector3f(1, 2, 3), shared.col(1),
                                                        shared.leftCols(3)));
  CHECK_THROWS_ERROR(
      "overlap each other",
      predictor(Matrix<float>(3, 2), StridedMap<float>(shared.data(), 2, 2, {1, 1})));
}

TEST_CASE("Reshaped and indexed views give the values that Eigen gives", "[memory]") {
  using Eigen::indexing::all;
  using Eigen::indexing::last;
  Network<float> net({2, 2}, {.output = Identity{}});
  net.weights(0).setIdentity();
  Predictor<float> predictor(net);
  const auto check = [&](const auto& view) {
    const Matrix<float> expected = view;
    CHECK(net.feedforward(view) == expected);
    if constexpr (InMemory<decltype(view), float>) {
      Matrix<float> outputs = 0 * expected;
      predictor(view, outputs);
      CHECK(outputs == expected);
    }
  };
  Matrix<float> m = test::make_random_matrix<float>(6, 6);
  const Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> row_major = m;
  check(row_major.col(0).reshaped(2, 3));
  check(row_major.col(1).reshaped(3, 2).transpose());
  check(row_major.reshaped<Eigen::RowMajor>(2, 18));
  // Eigen 3.4 itself misreads this view when it copies it, so it is compared with a plain one.
  CHECK(net.feedforward(m.row(1).reshaped<Eigen::RowMajor>(2, 3)) ==
        m.row(1).eval().reshaped<Eigen::RowMajor>(2, 3));
  check(m.reshaped(2, 18).rightCols(5));
  check(m.topRows(4).reshaped(2, 12));
  check(m.diagonal().head(2));
  check(m.topRows(2)(all, Eigen::seq(0, last, 2)));
  check(row_major(Eigen::seq(1, 4, 3), Eigen::seq(last, 0, -2)));
  check(m(std::vector{4, 1}, std::vector{0, 0, 5}));

  const Matrix<float> before = m;
  predictor(before.topLeftCorner(2, 3), m(Eigen::seqN(2, 2), Eigen::seq(0, last, 2)));
  CHECK(m(Eigen::seqN(2, 2), Eigen::seq(0, last, 2)) == before.topLeftCorner(2, 3));
  CHECK(m.col(1) == before.col(1));
}

TEST_CASE("Data may have another scalar type, or be in standard containers", "[memory]") {
  Network<float> net({2, 3, 1});
  Network<float> reference_net = net;
  const Dataset<double> data{Matrix<double>{{1, 3}, {2, 4}}, Matrix<double>{{0, 1}}};
  train(net, data);
  train(reference_net, std::vector<std::vector<float>>{{1, 2}, {3, 4}}, Matrix<float>{{0, 1}});
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(reference_net));
  CHECK(mean_cost(net, data) ==
        mean_cost(net, data.inputs.cast<float>(), data.targets.cast<float>()));
  CHECK(net.predict(std::vector<float>{1, 2}) == net.feedforward(Eigen::Vector2f(1, 2)));
  CHECK_THROWS_ERROR("sample 1 has 1 values",
                     net.feedforward(std::vector<std::vector<float>>{{1, 2}, {3}}));
}

TEST_CASE("An output whose range excludes zero trains", "[memory]") {
  Network<float> net({2, 3}, {.output = ShiftedSigmoid{}});
  Dataset<float> data{test::make_random_matrix<float>(2, 5), Matrix<float>::Constant(3, 5, 1.25F)};
  const History history = train(net, data);
  CHECK(history.epochs.back().cost < history.epochs.front().cost);
  data.targets(2, 4) = 0;
  CHECK_THROWS_ERROR("sample 4, output 2", train(net, data));
}

TEST_CASE("Weight views stay valid after assigning a network of the same shape", "[memory]") {
  Network<float> net({3, 40, 2});
  const auto weights = net.weights(0);
  const Network<float> other({3, 40, 2}, {.seed = 1});
  net = Network<float>(other);
  CHECK(weights.data() == net.weights(0).data());
  CHECK(weights == other.weights(0));
}

TEST_CASE("A trainer can be reused on a larger data set", "[memory]") {
  Network<float> net({16, 64, 64, 1});
  Network<float> reference_net = net;
  const auto run = [](Network<float>& trained, int threads) {
    Trainer<float> trainer(trained, {.batch_size = 512, .threads = threads});
    for (const Index count : {1100, 4000, 600, 9000})
      trainer.epoch(test::make_random_data(trained, count));
    return test::flatten_parameters(trained);
  };
  CHECK(run(net, 2) == run(reference_net, 1));
}

TEST_CASE("Updating a predictor neither allocates nor frees memory", "[memory]") {
  Predictor<float> predictor(Network<float>({2, 9, 3}, {.hidden = LeakyRelu{0.1}}));
  Network<float> net({2, 9, 3}, {.hidden = Elu{0.5}, .output = Softmax{}});
  const Matrix<float> x = test::make_random_matrix<float>(2, 5);
  Matrix<float> y(3, 5);
  const test::Allocations used = test::count_allocations([&] {
    predictor.update(net);
    predictor(x, y);
  });
  CHECK(used.count + used.freed == 0);
  CHECK(y == net.feedforward(x));

  net.set_activation(0, HeapAllocatingActivation{});
  predictor.update(net);
  CHECK_NOTHROW(predictor.update(net));
  net.set_activation(0, HeapAllocatingActivation{});
  CHECK_THROWS_ERROR("would free its memory", predictor.update(net));
  fit_scaling(net, x);
  CHECK_THROWS_ERROR("has scaling", predictor.update(net));
}
