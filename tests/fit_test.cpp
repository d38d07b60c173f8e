#include <Eigen/SparseCore>
#include <ffwd/fit.hpp>
#include <set>

#include "support/support.hpp"

namespace {

constexpr double low_effort = 0.02;

// A smooth function of badly scaled inputs. Its standard deviation is about 40, and that of the
// added noise is `noise`.
Dataset<float> make_regression_data(Index sample_count, std::uint64_t seed, float noise = 0) {
  const Matrix<float> x = test::make_random_matrix<float>(2, sample_count, seed);
  return {Eigen::Vector2f(1e4F, 1e-3F).asDiagonal() * x,
          500 + 60 * (2 * x.row(0)).array().sin() * x.row(1).array().cos() +
              noise * std::sqrt(3.0F) *
                  test::make_random_matrix<float>(1, sample_count, seed + 50).array()};
}

}  // namespace

TEST_CASE("fit learns XOR from four samples, and reports no scores", "[fit]") {
  const Matrix<float> inputs{{0, 0, 1, 1}, {0, 1, 0, 1}};
  const Matrix<float> targets{{0, 1, 1, 0}};
  const Fit<float> result = fit(inputs, targets, {.seed = GENERATE(0, 1, 2)});
  CHECK(accuracy(result.network, inputs, targets) == 1);
  CHECK(result.held_out == 0);
  CHECK(!result.accuracy);
}

TEST_CASE("The scores of fit match those on an independent test set", "[fit]") {
  const Fit<float> result =
      fit(make_regression_data(GENERATE(600, 5000), 1, 10), {.effort = low_effort});
  const double test_rmse = rmse(result.network, make_regression_data(2000, 2, 10));
  CHECK(test_rmse < 11);
  CHECK(std::abs(*result.rmse / test_rmse - 1) < 0.15);
  CHECK(*result.r_squared > 0.9);
  CHECK(!result.accuracy);
}

TEST_CASE("fit selects softmax for one-hot targets and sigmoid for binary targets", "[fit]") {
  Dataset<float> data{test::make_random_matrix<float>(2, 500)};
  data.targets = (data.inputs.array() > 0).cast<float>();
  const bool is_one_hot = GENERATE(false, true);
  if (is_one_hot) data.targets.row(1) = 1 - data.targets.row(0).array();
  const Fit<float> result = fit(data, {.effort = low_effort});
  CHECK(result.network.activation(result.network.depth() - 1).name() ==
        (is_one_hot ? "softmax" : "sigmoid"));
  CHECK(*result.accuracy > 0.94);
  CHECK(*result.log_loss < 0.3);
  CHECK(!result.rmse);
}

TEST_CASE("fit returns a constant model for pure noise", "[fit]") {
  const Index sample_count = GENERATE(30, 300);
  const Dataset<float> data{test::make_random_matrix<float>(4, sample_count),
                            test::make_random_matrix<float>(1, sample_count, 9)};
  const Fit<float> result = fit(data, {.effort = low_effort});
  CHECK(result.recipe == "constant");
  CHECK(std::abs(result.network.feedforward(Eigen::Vector4f(5, 6, 7, 8))[0] - data.targets.mean()) <
        1e-6);
}

TEST_CASE("fit is deterministic for a seed, and its error falls with effort", "[fit]") {
  const Dataset<float> data = make_regression_data(4000, 1);
  const Fit<float> baseline = fit(data, {.effort = low_effort / 4, .threads = 1});
  CHECK(test::flatten_parameters(fit(data, {.effort = low_effort / 4, .threads = 2}).network) ==
        test::flatten_parameters(baseline.network));
  CHECK(*fit(data, {.effort = low_effort / 4, .seed = 1}).rmse != *baseline.rmse);
  CHECK(*fit(data, {.effort = low_effort * 2}).rmse < *baseline.rmse / 2);
}

TEST_CASE("fit stops on Control::Stop, and throws for invalid arguments", "[fit]") {
  Dataset<float> data = make_regression_data(4000, 1);
  int epoch_count = 0;
  const auto stop_after_five_epochs = [&](const EpochReport&) {
    return ++epoch_count == 5 ? Control::Stop : Control::Continue;
  };
  CHECK(fit(data, {.on_epoch = stop_after_five_epochs}).held_out == 400);
  CHECK(epoch_count == 5);

  CHECK_THROWS_ERROR("effort is 0", fit(data, {.effort = 0}));
  CHECK_THROWS_ERROR("samples are columns", fit(data.inputs, data.targets.transpose()));
  CHECK_THROWS_ERROR("no samples", fit(Dataset<float>{}));
  data.inputs(1, 7) = test::nan<float>;
  CHECK_THROWS_ERROR("at sample 7, feature 1", fit(data));
}

TEST_CASE("The tabular model averages its folds, and is robust to outliers", "[fit]") {
  Dataset<float> data = make_regression_data(300, 1, 5);
  data.inputs(0, 0) = 1e12F;
  std::vector<double> fractions;
  const Fit<float> result = fit(data, {.tabular = true, .on_progress = [&](double fraction) {
                                         fractions.push_back(fraction);
                                       }});
  CHECK((std::ranges::is_sorted(fractions) && fractions.back() == 1));
  const Dataset<float> test_data = make_regression_data(500, 2, 5);
  CHECK(rmse(result.network, test_data) < 1.1 * *result.rmse);
  CHECK(*result.r_squared > 0.9);

  Matrix<float> mean = Matrix<float>::Zero(1, 500);
  std::set<Index> held_out;
  for (const Fold<float>& fold : result.folds) {
    mean += fold.network.feedforward(test_data.inputs) / 5;
    held_out.insert(fold.held_out.begin(), fold.held_out.end());
  }
  CHECK(held_out.size() == 300);
  CHECK(test::compute_max_relative_error(result.network.feedforward(test_data.inputs), mean) <
        5e-3);  // The output clip differs.
  const float extrapolated = result.network.feedforward(Eigen::Vector2f(-1e20F, 1e20F))[0];
  CHECK(
      (extrapolated >= data.targets.minCoeff() && extrapolated <= data.targets.maxCoeff() + 1e-3F));
}

TEST_CASE("The final network is trained on every sample", "[fit]") {
  // Each sample has an input of its own, so its weight changes only if the sample is trained on.
  const Index sample_count = GENERATE(3300, 3340);
  Eigen::SparseMatrix<float> inputs(sample_count + 1, sample_count);
  const Matrix<float> signal = test::make_random_matrix<float>(1, sample_count);
  inputs.reserve(Eigen::VectorXi::Constant(sample_count, 2));
  for (Index i = 0; i < sample_count; ++i) {
    inputs.insert(0, i) = signal(i);
    inputs.insert(i + 1, i) = 1;
  }
  const Fit<float> positive = fit(inputs, signal, {.effort = low_effort / 4});
  const Fit<float> negative = fit(inputs, -signal, {.effort = low_effort / 4});
  REQUIRE(positive.recipe != "constant");
  REQUIRE(positive.recipe == negative.recipe);
  // Both fits start from the same weights.
  const Matrix<float> difference = positive.network.weights(0) - negative.network.weights(0);
  CHECK(difference.colwise().norm().minCoeff() > 0);
}

TEST_CASE("At a low effort, the tabular model still trains on every sample", "[fit]") {
  const Fit<float> result = fit(make_regression_data(100, 1), {.effort = 0.1, .tabular = true});
  REQUIRE(result.folds.size() == 2);
  for (const Index sample : result.folds[0].held_out)
    CHECK(!std::ranges::contains(result.folds[1].held_out, sample));
}

TEST_CASE("Accuracy on several binary outputs is the exact-match ratio", "[fit]") {
  std::vector<int> labels;
  for (int i = 0; i < 400; ++i) labels.push_back(i % 20);
  Matrix<float> targets = one_hot<float>(labels, 20);
  targets.col(7).setZero();
  const bool is_tabular = GENERATE(false, true);
  const Fit<float> result = fit(test::make_random_matrix<float>(3, 400), targets,
                                {.effort = low_effort / 4, .tabular = is_tabular});
  CHECK(*result.accuracy < 0.15);  // The inputs are noise.
}

TEST_CASE("A tabular network can be trained on targets outside its original range", "[fit]") {
  Dataset<float> data = make_regression_data(300, 1);
  Network<float> net = fit(data, {.effort = 0.2, .tabular = true}).network;
  data.targets = 3 * data.targets.array() - 1000;
  const double initial_error = rmse(net, data);
  train(net, data, {.epochs = 20});
  CHECK(rmse(net, data) < initial_error / 10);
}
