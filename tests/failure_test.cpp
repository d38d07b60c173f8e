// After a failed allocation or a move, each public object is usable or throws Error.
#include <Eigen/SparseCore>
#include <ffwd/conditions.hpp>
#include <ffwd/io.hpp>

#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/layered.hpp"
#include "support/support.hpp"

namespace failure_test {

// For each allocation of `operation` in turn: makes a fixture, fails that allocation, and calls
// `verify` on the fixture.
template <class Make, class Operation, class Verify>
void check_each_allocation_failure(const Make& make, const Operation& operation,
                                   const Verify& verify) {
  for (std::size_t index = 0;; ++index) {
    auto fixture = make();
    if (!test::run_with_allocation_failure(index, [&] { operation(fixture); })) {
      CHECK(index > 0);
      return;
    }
    CAPTURE(index);
    verify(fixture);
  }
}

Network<float> make_scaled_network(int width) {
  Network<float> net = test::make_layered_network<float>(0, width);
  fit_scaling(net, test::make_random_data(net, 20));
  net.class_names.assign(4, std::string(40, 'c'));
  net.notes[std::string(40, 'k')] = "value";
  return net;
}

TEST_CASE("A Network is unchanged by an operation that fails to allocate", "[failure]") {
  Network<float> small = make_scaled_network(3);
  const Network<float> large = make_scaled_network(20);
  const Matrix<float> x = test::make_random_matrix<float>(3, 5);
  const Scaling<float> scaling{Vector<float>::Ones(3), Vector<float>::Constant(3, 7)};
  const std::function<void(Network<float>&)> operations[] = {
      [&](Network<float>& net) { net = large; },
      [&](Network<float>& net) { net.append(7, Tanh{}); },
      [&](Network<float>& net) { net = large.slice(0, 1); },
      [&](Network<float>& net) { set_scaling(net, scaling, target_scaling(large)); }};
  for (const auto& operation : operations) {
    check_each_allocation_failure([&] { return small; }, operation,
                                  [&](const Network<float>& net) {
                                    REQUIRE(net.feedforward(x) == small.feedforward(x));
                                    CHECK(net.class_names == small.class_names);
                                  });
  }
}

TEST_CASE("A Gradient and a Predictor are unchanged by an assignment that fails to allocate",
          "[failure]") {
  const Network<float> small = make_scaled_network(3);
  const Network<float> large = make_scaled_network(20);
  const Dataset<float> data = test::make_random_data(small, 5);
  Gradient<float> small_gradient = gradient(small, data);
  const Gradient<float> large_gradient = gradient(large, test::make_random_data(large, 9));
  check_each_allocation_failure([&] { return small_gradient; },
                                [&](Gradient<float>& copy) { copy = large_gradient; },
                                [&](const Gradient<float>& copy) {
                                  CHECK(copy.parameters() == small_gradient.parameters());
                                  CHECK(copy.inputs() == small_gradient.inputs());
                                });
  const Predictor<float> large_predictor(large);
  check_each_allocation_failure(
      [&] { return Predictor<float>(small); },
      [&](Predictor<float>& predictor) { predictor = large_predictor; },
      [&](Predictor<float>& predictor) {
        Matrix<float> y(4, 5);
        predictor(data.inputs, y);
        CHECK(test::compute_max_relative_error(y, small.feedforward(data.inputs)) < 1e-5);
      });
}

struct Run {
  Run(const Network<float>& initial, const TrainOptions<float>& options)
      : net(initial), trainer(net, options) {}
  Network<float> net;
  Trainer<float> trainer;
};

TEST_CASE("A Trainer trains and saves after any of its allocations has failed", "[failure]") {
  const int variant = GENERATE(0, 1, 2, 3, 4);
  CAPTURE(variant);
  const Network<float> initial(3, {{20, Tanh{}}, LayerNorm{}, Dense{2}});
  const Dataset<float> data = test::make_random_data(initial, 300, 0.5);
  const Eigen::SparseMatrix<float> sparse = data.inputs.sparseView();
  const Condition condition(test::make_random_matrix<double>(3, 20),
                            [](const auto& u, const auto& x) { return u.dd(0, 0) - x[1]; });
  TrainOptions<float> options{.epochs = 1, .batch_size = variant == 0 ? 300 : 100, .threads = 1};
  if (variant == 0) options.target_jacobians = test::make_random_matrix<float>(6, 300);
  if (variant == 1) options.optimizer = SparseAdam{};
  if (variant == 2) options.optimizer = Soap{};
  if (variant == 4) {
    options.average = 0.9;
    options.validation = data;
    options.early_stopping.patience = 3;
  }
  const auto run_epoch = [&](Run& run) {
    return variant == 1   ? run.trainer.train(sparse, data.targets)
           : variant == 3 ? run.trainer.train(data.inputs, data.targets, {condition})
                          : run.trainer.train(data);
  };
  const test::TemporaryDirectory directory;
  check_each_allocation_failure(
      [&] { return Run(initial, options); }, run_epoch,
      [&](Run& run) {
        CHECK(std::isfinite(run_epoch(run).epochs.at(0).cost));
        save_checkpoint(run.trainer, directory / "run");
        CHECK(load<float>(directory / "run").parameters() == run.net.parameters());
      });
}

TEST_CASE("A moved-from object is usable or throws Error", "[failure]") {
  // NOLINTBEGIN(bugprone-use-after-move, performance-move-const-arg)
  Network<float> net({3, 5, 2});
  const Dataset<float> data = test::make_random_data(net, 6);
  Matrix<float> y(2, 6);

  Gradient<float> source = gradient(net, data);
  const Gradient<float> target = std::move(source);
  CHECK_THROWS_ERROR("moved from", source.parameters());
  CHECK_THROWS_ERROR("moved from", source.weights(0));
  CHECK_THROWS_ERROR("moved from", source.depth());
  CHECK_THROWS_ERROR("moved from", Trainer<float>(net).apply(source));
  source = target;
  CHECK(source.parameters() == target.parameters());

  TrainOptions<float> options{.epochs = 1,
                              .schedule = Cosine{},
                              .on_epoch = [](const EpochReport&) {},
                              .target_jacobians = test::make_random_matrix<float>(6, 6)};
  {
    const TrainOptions<float> other = std::move(options);
  }
  CHECK(std::isfinite(train(net, data, options).epochs.at(0).cost));

  Predictor<float> predictor(net);
  const Predictor<float> other = std::move(predictor);
  CHECK_THROWS_ERROR("moved from", predictor(data.inputs, y));
  CHECK_THROWS_ERROR("moved from", predictor.update(net));

  const Network<float> moved = std::move(net);
  CHECK_THROWS_ERROR("moved from", net.feedforward(data.inputs));
  CHECK_THROWS_ERROR("moved from", net.jacobian(data.inputs.col(0)));
  CHECK_THROWS_ERROR("moved from", train(net, data));
  // NOLINTEND(bugprone-use-after-move, performance-move-const-arg)
}

TEST_CASE("Swapping predictors allocates and frees nothing", "[failure]") {
  static_assert(std::is_nothrow_swappable_v<Predictor<float>>);
  Predictor<float> first(Network<float>({3, 5, 2}));
  Predictor<float> second(Network<float>({4, 9, 1}));
  const test::Allocations allocations = test::count_allocations([&] { std::swap(first, second); });
  CHECK(allocations.count + allocations.freed == 0);
  CHECK(first.input_size() == 4);
}

TEST_CASE("set_parameters takes a sparse vector", "[failure]") {
  Network<float> net({3, 5, 2});
  const Vector<float> values = test::make_random_matrix<float>(net.parameter_count(), 1, 1, 0.3);
  net.set_parameters(Eigen::SparseVector<float>(values.sparseView()));
  CHECK(net.parameters() == values);
}

}  // namespace failure_test
