// Finds the diffusivity α of the heat equation u_t = α u_xx from 200 noisy temperatures of a rod,
// and draws the result in inverse.svg, or in the file given as the first argument.
#include <ffwd/conditions.hpp>
#include <fstream>
#include <iostream>
#include <numbers>

int main(int argc, char** argv) {
  constexpr double pi = std::numbers::pi;
  constexpr double true_diffusivity = 0.1;

  // A point is (x, t), with both from 0 to 1. The rod is measured at four times.
  const std::array times{0.0, 0.25, 0.5, 1.0};
  Eigen::MatrixXd sensors = Eigen::MatrixXd::Random(2, 200).cwiseAbs();
  sensors.row(1) = Eigen::RowVector4d(times.data()).replicate(1, 50);
  Eigen::MatrixXd temperatures = 0.01 * Eigen::MatrixXd::Random(1, 200);  // the noise
  for (const double k : {pi, 2 * pi}) {
    temperatures.array() += pi / k * (k * sensors.row(0)).array().sin() *
                            (-true_diffusivity * k * k * sensors.row(1)).array().exp();
  }

  // The factor x (1 − x) holds both ends of the rod at exactly 0.
  ffwd::Network<double> net(2, [](ffwd::Node<double> point) {
    const auto x = point.slice(0, 1);
    const ffwd::Dense hidden{10, ffwd::Tanh{}};
    return x * (1 - x) * (point | hidden | hidden | ffwd::Dense{1});
  });
  net.add_parameter("diffusivity", 1, 1.0);
  const ffwd::Condition equation(Eigen::MatrixXd::Random(2, 500).cwiseAbs(),
                                 [](const auto& u, const auto& /*x*/) {
                                   return u.d(1) - u.parameter("diffusivity") * u.dd(0, 0);
                                 });
  const ffwd::Condition observations(
      sensors, temperatures,
      [](const auto& u, const auto& /*x*/, const auto& v) { return u() - v[0]; });
  ffwd::levenberg_marquardt(net, {equation, observations}, {.iterations = 100});
  const double diffusivity = net.tensor("diffusivity")(0, 0);
  std::cout << "The diffusivity is " << diffusivity << "; the true value is " << true_diffusivity
            << '\n';

  std::ofstream svg(argc > 1 ? argv[1] : "inverse.svg");
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='360' "
         "style='background:#fff'>\n"
      << "<text x='20' y='20'>u(x) at t = 0, 0.25, 0.5, 1: measured (grey) and learned (blue). "
      << "Diffusivity: " << diffusivity << "</text>\n";
  for (int i = 0; i < sensors.cols(); ++i) {
    svg << "<circle r='3' fill='#bbb' cx='" << 20 + 600 * sensors(0, i) << "' cy='"
        << 335 - 220 * temperatures(i) << "'/>\n";
  }
  for (const double t : times) {
    svg << "<polyline fill='none' stroke='#1f66b3' points='";
    for (int i = 0; i <= 100; ++i)
      svg << 20 + 6 * i << ',' << 335 - 220 * net.feedforward(Eigen::Vector2d(i / 100.0, t))(0)
          << ' ';
    svg << "'/>\n";
  }
  svg << "</svg>" << std::endl;
  return svg && std::abs(diffusivity / true_diffusivity - 1) < 0.01 ? 0 : 1;
}
