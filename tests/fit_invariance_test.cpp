// The score of fit() must not depend on the units, the offset, the coding or the container of the
// data.
#include <Eigen/SparseCore>
#include <ffwd/fit.hpp>
#include <list>

#include "support/support.hpp"

namespace {

constexpr double invariance_effort = 0.02;

// Rows 0 and 1 are continuous, 2 is binary, 3 is mostly zero, 4 to 6 are one-hot, and 7 is
// constant. The first target depends on every input that varies, and the second is constant.
Dataset<double> make_mixed_data(Index sample_count, std::uint64_t seed) {
  detail::Random random(seed);
  Dataset<double> data{Matrix<double>::Zero(8, sample_count), Matrix<double>(2, sample_count)};
  for (Index i = 0; i < sample_count; ++i) {
    double* const x = &data.inputs(0, i);
    x[0] = random.normal();
    x[1] = random.uniform();
    x[2] = random.draw_index(2);
    x[3] = random.draw_index(4) == 0 ? 1 + random.uniform() : 0;
    x[4 + random.draw_index(3)] = 1;
    data.targets(0, i) = std::tanh(x[0]) + 2 * x[1] + x[2] - x[3] + x[4] - x[6];
    data.targets(1, i) = 1;
  }
  return data;
}

// Maps each row to scale * (x + shift). |scale| is from 1e-100 to 1e100, and |shift| is 0 or from 1
// to 1e10. Both are determined by `seed`.
Matrix<double> change_units(Matrix<double> values, std::uint64_t seed) {
  detail::Random random(seed);
  const auto draw_signed_power = [&](double min_exponent, double max_exponent) {
    const double magnitude = std::pow(10, std::lerp(min_exponent, max_exponent, random.uniform()));
    return random.draw_index(2) == 0 ? magnitude : -magnitude;
  };
  for (Index row = 0; row < values.rows(); ++row) {
    const double scale = draw_signed_power(-100, 100);
    const double shift = random.draw_index(3) == 0 ? 0 : draw_signed_power(0, 10);
    values.row(row) = scale * (values.row(row).array() + shift);
  }
  return values;
}

// Three classes, from the first target.
std::vector<int> make_labels(const Dataset<double>& data, const std::array<int, 3>& label_codes) {
  std::vector<int> labels;
  for (const double y : data.targets.row(0))
    labels.push_back(label_codes[y < 0.5 ? 0 : y < 1.8 ? 1 : 2]);
  return labels;
}

}  // namespace

TEST_CASE("A regression has the same score in any units", "[fit_invariance]") {
  const bool is_tabular = GENERATE(false, true);
  const FitOptions options{.effort = is_tabular ? 0.05 : invariance_effort, .tabular = is_tabular};
  const Dataset<double> data = make_mixed_data(300, 1);
  const Dataset<double> test_data = make_mixed_data(500, 2);
  const Fit<double> expected = fit(data, options);
  const double expected_score = r_squared(expected.network, test_data);
  REQUIRE(expected_score > 0.97);

  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    CAPTURE(is_tabular, seed);
    const auto convert = [&](const Dataset<double>& original) {
      return Dataset<double>{change_units(original.inputs, 2 * seed),
                             change_units(original.targets, 2 * seed + 1)};
    };
    const Fit<double> actual = fit(convert(data), options);
    CHECK(std::abs(r_squared(actual.network, convert(test_data)) - expected_score) < 0.01);
    CHECK(std::abs(*actual.r_squared - *expected.r_squared) < 0.01);
  }
}

TEST_CASE("A classifier has the same score in any units and label coding", "[fit_invariance]") {
  const bool is_tabular = GENERATE(false, true);
  const FitOptions options{.effort = is_tabular ? 0.05 : invariance_effort, .tabular = is_tabular};
  const Dataset<double> data = make_mixed_data(400, 1);
  const Dataset<double> test_data = make_mixed_data(500, 2);
  const double expected = accuracy(fit(data.inputs, make_labels(data, {0, 1, 2}), options).network,
                                   test_data.inputs, make_labels(test_data, {0, 1, 2}));
  REQUIRE(expected > 0.8);

  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    detail::Random random(seed);
    const auto draw_label = [&](int residue) {
      return 3 * static_cast<int>(random.draw_index(300)) + residue;
    };
    const std::array label_codes{draw_label(0), draw_label(1), draw_label(2)};
    CAPTURE(is_tabular, seed, label_codes);
    const Fit<double> actual =
        fit(change_units(data.inputs, seed), make_labels(data, label_codes), options);
    CHECK(std::abs(accuracy(actual.network, change_units(test_data.inputs, seed),
                            make_labels(test_data, label_codes)) -
                   expected) < 0.05);
  }
}

TEST_CASE("Every container of labels gives the same network", "[fit_invariance]") {
  const FitOptions options{.effort = 0.05, .tabular = true};
  const Dataset<double> data = make_mixed_data(100, 1);
  const std::vector<int> labels = make_labels(data, {0, 1, 3});
  const Fit<double> expected = fit(data.inputs, labels, options);
  REQUIRE(expected.recipe != "constant");
  const auto has_same_result = [&](const auto& targets) {
    const Fit<double> actual = fit(data.inputs, targets, options);
    return actual.accuracy == expected.accuracy &&
           test::flatten_parameters(actual.network) == test::flatten_parameters(expected.network);
  };
  const Eigen::RowVectorXi row = Eigen::Map<const Eigen::RowVectorXi>(labels.data(), 100);
  const Matrix<double> one_hot_targets = one_hot<double>(labels, 4);
  CHECK(has_same_result(row));
  CHECK(has_same_result(Eigen::VectorXi(row.transpose())));
  CHECK(has_same_result(Eigen::MatrixXi(row)));
  CHECK(has_same_result(row.cast<std::uint8_t>().array()));
  CHECK(has_same_result(std::list<long>(labels.begin(), labels.end())));
  CHECK(has_same_result(one_hot_targets));
  CHECK(has_same_result(Eigen::MatrixXi(one_hot_targets.cast<int>())));
  CHECK(has_same_result(Eigen::SparseMatrix<double>(one_hot_targets.sparseView())));
  CHECK(split(data.inputs, row).train.targets == split(data.inputs, labels).train.targets);
}

TEST_CASE("Sparse and dense inputs get the same scaling", "[fit_invariance]") {
  const FitOptions options{.effort = invariance_effort / 4};
  Dataset<double> data = make_mixed_data(100, 1);
  data.inputs.row(4) = 1 - data.inputs.row(4).array();  // mostly one
  const Eigen::SparseMatrix<double> sparse_inputs = data.inputs.sparseView();
  const Scaling<double> expected = *input_scaling(fit(data, options).network);
  const Scaling<double> actual = *input_scaling(fit(sparse_inputs, data.targets, options).network);
  CHECK(expected.mean.segment(3, 2) == Eigen::Vector2d(0, 1));
  CHECK(test::compute_max_relative_error(actual.mean, expected.mean) < 1e-14);
  CHECK(test::compute_max_relative_error(actual.deviation, expected.deviation) < 1e-14);
}

TEST_CASE("An input that was constant in training has no effect", "[fit_invariance]") {
  Dataset<double> data = make_mixed_data(100, 1);
  const Fit<double> result = fit(data, {.effort = invariance_effort});
  REQUIRE(result.recipe != "constant");
  const Network<double>& net = result.network;
  const Matrix<double> expected = net.feedforward(data.inputs);
  data.inputs.row(7).setConstant(255);
  CHECK(net.feedforward(data.inputs) == expected);
}

TEST_CASE("Nonnegative columns with equal maxima are scaled independently", "[fit_invariance]") {
  constexpr Index sample_count = 400;
  Matrix<float> inputs = Matrix<float>::Zero(21, sample_count);
  const Matrix<float> signal = test::make_random_matrix<float>(1, sample_count);
  if (GENERATE(false, true)) {  // 16 temperatures in kelvin, and a flag
    inputs.conservativeResize(17, sample_count);
    inputs.topRows(16) = 290 + 3 * test::make_random_matrix<float>(16, sample_count, 2).array();
    inputs.row(0) = 290 + 3 * signal.array();
    for (Index i = 0; i < sample_count; i += 2) inputs(16, i) = 1;
  } else {  // 20 one-hot columns, and one in [0, 1e-4]
    for (Index i = 0; i < sample_count; ++i) inputs(i % 20, i) = 1;
    inputs.row(20) = 5e-5F * (signal.array() + 1);
  }
  CHECK(*fit(inputs, signal, {.effort = invariance_effort}).r_squared > 0.97);
}

TEST_CASE("Labels that would leave most outputs unused are an error", "[fit_invariance]") {
  const Matrix<float> inputs = test::make_random_matrix<float>(1, 100);
  std::vector<int> labels;
  for (const float x : inputs.row(0)) labels.push_back(x < 0 ? 10001 : 94107);
  const bool is_tabular = GENERATE(false, true);
  CHECK_THROWS_ERROR("94106 of the labels from 0 to 94107 are unused",
                     fit(inputs, labels, {.tabular = is_tabular}));
}

TEST_CASE("A single label gives a constant classifier", "[fit_invariance]") {
  const Matrix<float> inputs = test::make_random_matrix<float>(1, 30);
  const std::vector<int> labels(30, GENERATE(0, 1, 5));
  CHECK(accuracy(fit(inputs, labels, {.effort = invariance_effort / 4}).network, inputs, labels) ==
        1);
}
