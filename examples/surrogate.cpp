// A surrogate model: a network that approximates an expensive simulation, in the simulation's
// units.
#include <cmath>
#include <ffwd/ffwd.hpp>
#include <ffwd/solvers.hpp>
#include <iostream>
#include <numbers>
#include <random>
#include <vector>

// Returns the range in metres of a ball with air drag, for `speed` in m/s and `angle` in degrees.
double simulate(double speed, double angle) {
  constexpr double dt = 1e-3;
  constexpr double drag = 0.01;
  double vx = speed * std::cos(angle * std::numbers::pi / 180);
  double vy = speed * std::sin(angle * std::numbers::pi / 180);
  double x = 0;
  double y = 0;
  while (y >= 0) {
    const double drag_factor = drag * std::hypot(vx, vy) * dt;
    vx -= drag_factor * vx;
    vy -= drag_factor * vy + 9.81 * dt;
    x += vx * dt;
    y += vy * dt;
  }
  return x - y * vx / vy;
}

int main() {
  std::vector<double> launch_parameters;  // speed, angle, speed, angle, ...
  std::vector<double> distances;
  std::mt19937 random(1);
  for (int i = 0; i < 600; ++i) {
    const double speed = std::uniform_real_distribution(10.0, 60.0)(random);
    const double angle = std::uniform_real_distribution(10.0, 80.0)(random);
    launch_parameters.insert(launch_parameters.end(), {speed, angle});
    distances.push_back(simulate(speed, angle));
  }

  const auto data = ffwd::split(ffwd::samples(launch_parameters, 2), ffwd::samples(distances, 1));
  ffwd::Network<double> net({2, 12, 12, 1}, {.hidden = ffwd::Tanh{}, .output = ffwd::Identity{}});
  ffwd::fit_scaling(net, data.train);
  ffwd::levenberg_marquardt(net, data.train, {.iterations = 100});
  std::cout << "Held-out error: " << ffwd::rmse(net, data.validation) << " m\n";

  // The best angle at 40 m/s, by gradient ascent on the surrogate.
  ffwd::Vector<double> design{{40, 20}};
  for (int i = 0; i < 200; ++i) design[1] += 3 * net.jacobian(design)(0, 1);
  std::cout << "Best angle: " << design[1] << " degrees, for " << net.feedforward(design)[0]
            << " m (simulated: " << simulate(design[0], design[1]) << " m)\n";
}
