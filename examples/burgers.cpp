// Solves Burgers' equation u_t + u u_x = ν u_xx, with ν = 0.01/π and u(x, 0) = −sin πx, from no
// data. Compares the result with the exact solution, and draws both.
//
// usage: burgers [OUTPUT.svg [COST]], where training stops once the cost is below COST.
#include <ffwd/conditions.hpp>
#include <fstream>
#include <iostream>
#include <numbers>
#include <string>

namespace {

constexpr double pi = std::numbers::pi;
constexpr double viscosity = 0.01 / pi;

// By the Cole–Hopf transformation, a weighted mean of the initial values.
double compute_exact_solution(double x, double t) {
  const Eigen::ArrayXd s = Eigen::ArrayXd::LinSpaced(2001, -12, 12);
  const Eigen::ArrayXd angle = pi * (x - std::sqrt(4 * viscosity * t) * s);
  const Eigen::ArrayXd weight = (-angle.cos() / (2 * pi * viscosity) - s.square()).exp();
  return -(angle.sin() * weight).sum() / weight.sum();
}

void draw_curve(std::ostream& svg, const Eigen::MatrixXd& points, const Eigen::MatrixXd& u,
                const char* style) {
  svg << "<polyline fill='none' " << style << " points='";
  for (int i = 0; i < u.size(); ++i)
    svg << 320 + 300 * points(0, i) << ',' << 190 - 150 * u(i) << ' ';
  svg << "'/>\n";
}

}  // namespace

int main(int argc, char** argv) {
  // A point is (x, t), with x from −1 to 1 and t from 0 to 1.
  Eigen::MatrixXd interior = Eigen::MatrixXd::Random(2, 6000);
  interior.row(1) = interior.row(1).cwiseAbs();
  interior.row(0).head(2000) *= 0.05;  // A third of the points lie where the shock forms.
  Eigen::MatrixXd boundary_points = interior.rightCols(600);
  boundary_points.row(1).head(300).setZero();
  boundary_points.row(0).tail(300) = boundary_points.row(0).tail(300).cwiseSign();

  const ffwd::Condition equation(interior, [](const auto& u, const auto& /*x*/) {
    return u.d(1) + u() * u.d(0) - viscosity * u.dd(0, 0);
  });
  const ffwd::Condition boundary(
      boundary_points, [](const auto& u, const auto& x) { return u() + ffwd::sin(pi * x[0]); },
      {.weight = 100});
  ffwd::Network<double> net({2, 20, 20, 20, 1},
                            {.hidden = ffwd::Tanh{}, .output = ffwd::Identity{}});
  const double target_cost = argc > 2 ? std::stod(argv[2]) : 1e-11;
  const auto report_progress = [&](const ffwd::EpochReport& report) {
    if (report.epoch % 20 == 0)
      std::cout << "iteration " << report.epoch << ": cost " << report.cost << std::endl;
    return report.cost < target_cost ? ffwd::Control::Stop : ffwd::Control::Continue;
  };
  ffwd::levenberg_marquardt(net, {equation, boundary},
                            {.iterations = 600, .on_epoch = report_progress});

  std::ofstream svg(argc > 1 ? argv[1] : "burgers.svg");
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='360' "
         "style='background:#fff'>\n"
      << "<text x='20' y='20'>u(x) at t = 0, 0.25, ..., 1: exact (grey) and learned "
         "(blue)</text>\n";
  double squared_error = 0;
  double squared_norm = 0;
  for (const double t : {0.0, 0.25, 0.5, 0.75, 1.0}) {
    Eigen::MatrixXd points = Eigen::MatrixXd::Constant(2, 256, t);
    points.row(0).setLinSpaced(-1, 1);
    const Eigen::MatrixXd expected =
        points.row(0).unaryExpr([&](double x) { return compute_exact_solution(x, t); });
    draw_curve(svg, points, expected, "stroke='#ccc' stroke-width='5'");
    draw_curve(svg, points, net.feedforward(points), "stroke='#1f66b3'");
    squared_error += (net.feedforward(points) - expected).squaredNorm();
    squared_norm += expected.squaredNorm();
  }
  svg << "</svg>" << std::endl;
  const double error = std::sqrt(squared_error / squared_norm);
  std::cout << "The relative L2 error is " << error << '\n';
  return svg && error < 0.02 ? 0 : 1;
}
