// Fits a potential to energies and forces, and then simulates a particle in it. The forces are the
// network's exact gradient, so the simulation conserves energy.
#include <ffwd/ffwd.hpp>
#include <ffwd/solvers.hpp>
#include <iostream>

namespace {

// The Hénon–Heiles potential is a placeholder for an expensive calculation.
double compute_energy(const Eigen::Vector2d& q) {
  return q.squaredNorm() / 2 + q.x() * q.x() * q.y() - q.y() * q.y() * q.y() / 3;
}
Eigen::Vector2d compute_force(const Eigen::Vector2d& q) {
  return -q - Eigen::Vector2d(2 * q.x() * q.y(), q.x() * q.x() - q.y() * q.y());
}

}  // namespace

int main() {
  ffwd::Dataset<double> data{0.8 * Eigen::MatrixXd::Random(2, 60), Eigen::MatrixXd(1, 60)};
  Eigen::MatrixXd forces(2, 60);
  for (int i = 0; i < 60; ++i) {
    data.targets(i) = compute_energy(data.inputs.col(i));
    forces.col(i) = compute_force(data.inputs.col(i));
  }
  ffwd::Network<double> net({2, 20, 1}, {.hidden = ffwd::Tanh{}, .output = ffwd::Identity{}});
  ffwd::fit_scaling(net, data);
  ffwd::levenberg_marquardt(net, data, {.target_jacobians = -forces});

  // Velocity Verlet, for about sixteen orbits.
  constexpr double dt = 0.01;
  ffwd::Predictor<double> potential(net);
  Eigen::Vector2d position(0.3, 0);
  Eigen::Vector2d velocity(0, 0.25);
  Eigen::Matrix<double, 1, 1> predicted_energy;
  Eigen::RowVector2d gradient;
  potential.jacobian(position, predicted_energy, gradient);
  const double initial_energy = compute_energy(position) + velocity.squaredNorm() / 2;
  double max_drift = 0;
  for (int step = 0; step < 10'000; ++step) {
    velocity -= dt / 2 * gradient.transpose();
    position += dt * velocity;
    potential.jacobian(position, predicted_energy, gradient);
    velocity -= dt / 2 * gradient.transpose();
    max_drift = std::max(
        max_drift,
        std::abs((compute_energy(position) + velocity.squaredNorm() / 2) / initial_energy - 1));
  }
  std::cout << "The true energy stayed within " << 100 * max_drift << "% of its initial value\n";
  return max_drift < 1e-3 ? 0 : 1;
}
