// Smooth test functions. The definitions and ranges are those of
// Surjanovic and Bingham's Virtual Library of Simulation Experiments.
#pragma once

#include <cmath>
#include <ffwd/ffwd.hpp>
#include <numbers>
#include <vector>

namespace bench {

struct Function {
  const char* name;
  std::vector<std::pair<double, double>> ranges;
  double (*value)(const double* x);

  // Uniform samples, in the function's physical units.
  ffwd::Dataset<float> generate_samples(ffwd::Index count, std::uint64_t seed) const {
    ffwd::detail::Random random(seed);
    ffwd::Dataset<float> data{ffwd::Matrix<float>(std::ssize(ranges), count),
                              ffwd::Matrix<float>(1, count)};
    for (ffwd::Index i = 0; i < count; ++i) {
      for (ffwd::Index j = 0; const auto& [low, high] : ranges)
        data.inputs(j++, i) = static_cast<float>(low + (high - low) * random.uniform());
      data.targets(0, i) =
          static_cast<float>(value(data.inputs.col(i).cast<double>().eval().data()));
    }
    return data;
  }
};

inline constexpr double pi = std::numbers::pi;

inline double borehole(const double* x) {
  const double ratio = std::log(x[1] / x[0]);
  return 2 * pi * x[2] * (x[3] - x[5]) /
         (ratio * (1 + 2 * x[6] * x[2] / (ratio * x[0] * x[0] * x[7]) + x[2] / x[4]));
}

inline double piston(const double* x) {
  const double force = x[4] * x[1] + 19.62 * x[0] - x[3] * x[2] / x[1];
  const double gas = x[4] * x[2] * x[5] / x[6];
  const double volume = x[1] / (2 * x[3]) * (std::sqrt(force * force + 4 * x[3] * gas) - force);
  return 2 * pi * std::sqrt(x[0] / (x[3] + x[1] * x[1] * gas / (volume * volume)));
}

inline double robot_arm(const double* x) {
  double angle = 0;
  double u = 0;
  double v = 0;
  for (int i = 0; i < 4; ++i) {
    angle += x[i];
    u += x[4 + i] * std::cos(angle);
    v += x[4 + i] * std::sin(angle);
  }
  return std::hypot(u, v);
}

inline double circuit(const double* x) {
  const double base = 12 * x[1] / (x[0] + x[1]);
  const double gain = x[5] * (x[4] + 9);
  return ((base + 0.74) * gain + 11.35 * x[2] + 0.74 * x[2] * gain / x[3]) / (gain + x[2]);
}

inline double wing_weight(const double* x) {
  const double sweep = std::cos(x[3] * pi / 180);
  return 0.036 * std::pow(x[0], 0.758) * std::pow(x[1], 0.0035) *
             std::pow(x[2] / (sweep * sweep), 0.6) * std::pow(x[4], 0.006) * std::pow(x[5], 0.04) *
             std::pow(100 * x[6] / sweep, -0.3) * std::pow(x[7] * x[8], 0.49) +
         x[0] * x[9];
}

inline double friedman(const double* x) {
  return 10 * std::sin(pi * x[0] * x[1]) + 20 * (x[2] - 0.5) * (x[2] - 0.5) + 10 * x[3] + 5 * x[4];
}

inline const Function functions[] = {
    {"borehole",
     {{0.05, 0.15},
      {100, 50000},
      {63070, 115600},
      {990, 1110},
      {63.1, 116},
      {700, 820},
      {1120, 1680},
      {9855, 12045}},
     borehole},
    {"piston",
     {{30, 60},
      {0.005, 0.02},
      {0.002, 0.01},
      {1000, 5000},
      {90000, 110000},
      {290, 296},
      {340, 360}},
     piston},
    {"robot arm",
     {{0, 2 * pi}, {0, 2 * pi}, {0, 2 * pi}, {0, 2 * pi}, {0, 1}, {0, 1}, {0, 1}, {0, 1}},
     robot_arm},
    {"circuit", {{50, 150}, {25, 70}, {0.5, 3}, {1.2, 2.5}, {0.25, 1.2}, {50, 300}}, circuit},
    {"wing weight",
     {{150, 200},
      {220, 300},
      {6, 10},
      {-10, 10},
      {16, 45},
      {0.5, 1},
      {0.08, 0.18},
      {2.5, 6},
      {1700, 2500},
      {0.025, 0.08}},
     wing_weight},
    {"friedman", {{0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}}, friedman}};

}  // namespace bench
