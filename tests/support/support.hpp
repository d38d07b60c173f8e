// Assertions, random data and numerical helpers that the tests share.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#define FFWD_CONTAINS Catch::Matchers::ContainsSubstring
#else
#include <catch2/catch.hpp>
#define FFWD_CONTAINS Catch::Matchers::Contains
#endif

#include <cstdlib>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <ffwd/ffwd.hpp>
#include "support/skip.hpp"

// The expression throws an ffwd::Error whose message holds `text`.
#define CHECK_THROWS_ERROR(text, ...) \
  CHECK_THAT(test::get_error_message([&] { static_cast<void>(__VA_ARGS__); }), FFWD_CONTAINS(text))

using namespace ffwd;

namespace test {

template <class Run>
std::string get_error_message(const Run& run) {
  try {
    run();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

template <class S>
inline constexpr S nan = std::numeric_limits<S>::quiet_NaN();
template <class S>
inline constexpr S infinity = std::numeric_limits<S>::infinity();
template <class S>
inline constexpr double tolerance = sizeof(S) == 4 ? 2e-5 : 1e-13;

inline const char* const isas[] = {"baseline", "avx2", "avx512"};

inline bool is_isa_unsupported(std::string_view isa) {
  return (isa == "avx2" && detail::detect_isa() < detail::Isa::avx2) ||
         (isa == "avx512" && detail::detect_isa() < detail::Isa::avx512);
}

// The instruction set at `index` modulo the number that this processor supports.
inline const char* select_available_isa(int index) {
  return isas[index % (static_cast<int>(detail::detect_isa()) + 1)];
}

// Caps the instruction set of the networks that are constructed in its scope. For a set that the
// processor lacks it exits the test case, so take the name from GENERATE and not from a loop.
// isa_test.cpp reports that skip.
struct IsaGuard {
  explicit IsaGuard(const char* name) {
    if (is_isa_unsupported(name)) skip_generated_value();
    set(name);
  }
  ~IsaGuard() { set(""); }

  static void set(const char* name) {
#ifdef _WIN32
    _putenv_s("FFWD_ISA", name);
#else
    setenv("FFWD_ISA", name, 1);
#endif
  }
};

// Uniform in [-1, 1), except that each value is zero with probability 1 − `density`.
template <class S>
Matrix<S> make_random_matrix(Index rows, Index cols, std::uint64_t seed = 1, double density = 1) {
  detail::Random random(seed);
  Matrix<S> matrix(rows, cols);
  for (Index i = 0; i < matrix.size(); ++i) {
    matrix.data()[i] = random.uniform() < density ? static_cast<S>(2 * random.uniform() - 1) : 0;
  }
  return matrix;
}

// Targets are positive and sum to 1, which suits every output.
template <class S>
Dataset<S> make_random_data(const Network<S>& net, Index count, double density = 1) {
  Matrix<S> targets = make_random_matrix<S>(net.output_size(), count, 2).array() + S{1.5};
  const Matrix<S> sums = targets.colwise().sum().array() + (net.output_size() == 1 ? S{1} : S{0});
  for (Index i = 0; i < count; ++i) targets.col(i) /= sums(i);
  return {make_random_matrix<S>(net.input_size(), count, 3, density), targets};
}

// The parameters of a network or a gradient, in one column.
template <class Layers>
Matrix<double> flatten_parameters(const Layers& layers) {
  return layers.parameters().template cast<double>();
}

// The largest difference, relative to the largest expected value. NaN if a value is not finite.
template <class Actual, class Expected>
double compute_max_relative_error(const Actual& actual, const Expected& expected) {
  const Matrix<double>& a = actual.template cast<double>();
  const Matrix<double>& b = expected.template cast<double>();
  if (a.rows() != b.rows() || a.cols() != b.cols() || !a.allFinite() || !b.allFinite())
    return nan<double>;
  return (a - b).cwiseAbs().maxCoeff() / (b.cwiseAbs().maxCoeff() + 1e-300);
}

// One layer that applies `activation` to its only input, in each of its units.
template <class S>
Network<S> make_activation_network(const Activation<S>& activation, Index width = 1) {
  Network<S> net({1, width}, {.output = activation});
  net.weights(0).setOnes();
  net.biases(0).setZero();
  return net;
}

// The gradient of cost(net) with respect to the parameters, from central differences.
template <class EvaluateCost>
Matrix<double> compute_numerical_gradient(Network<double> net, const EvaluateCost& cost) {
  constexpr double h = 1e-6;
  const Vector<double> start = net.parameters();
  const auto compute_cost_at = [&](Index i, double delta) {
    Vector<double> perturbed = start;
    perturbed[i] += delta;
    net.set_parameters(perturbed);
    return cost(net);
  };
  Matrix<double> gradient(start.size(), 1);
  for (Index i = 0; i < start.size(); ++i)
    gradient(i) = (compute_cost_at(i, h) - compute_cost_at(i, -h)) / (2 * h);
  return gradient;
}

inline Matrix<double> compute_numerical_gradient(const Network<double>& net,
                                                 const Dataset<double>& sample,
                                                 const Cost<double>& cost) {
  return compute_numerical_gradient(
      net, [&](const Network<double>& candidate) { return mean_cost(candidate, sample, cost); });
}

}  // namespace test
