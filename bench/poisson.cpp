// ffwd-poisson SEED: solves ∇²u = −2π² sin πx sin πy in the unit square by Levenberg–Marquardt, and
// prints the seconds and iterations to a relative L2 error of 2e-6, and the error that it reached.
#include <cstdio>
#include <ffwd/conditions.hpp>
#include <numbers>
#include <string>

int main(int argc, char** argv) {
  using namespace ffwd;
  constexpr double pi = std::numbers::pi;
  const std::uint64_t seed = argc > 1 ? std::stoull(argv[1]) : 0;
  detail::Random random(seed);
  const auto draw_points = [&](Index count) -> Matrix<double> {
    return Matrix<double>::NullaryExpr(2, count, [&] { return random.uniform(); });
  };
  Matrix<double> boundary_points = draw_points(200);
  for (Index i = 0; i < boundary_points.cols(); ++i) boundary_points(i % 2, i) = i % 4 < 2 ? 0 : 1;
  const Condition boundary(boundary_points, [](const auto& u, const auto&) { return u(); },
                           {.weight = 900});
  const Condition interior(draw_points(1000), [&](const auto& u, const auto& x) {
    return u.dd(0, 0) + u.dd(1, 1) + 2 * pi * pi * ffwd::sin(pi * x[0]) * ffwd::sin(pi * x[1]);
  });

  const Matrix<double> test_points = draw_points(2000);
  const Matrix<double> exact = (pi * test_points).array().sin().colwise().prod();
  Network<double> net({2, 20, 20, 1}, {.hidden = Tanh{}, .output = Identity{}, .seed = seed});
  double seconds = 0;
  double error = 1;
  const auto stop_at_target_error = [&](const EpochReport& report) {
    seconds += report.seconds;
    error = (net.feedforward(test_points) - exact).norm() / exact.norm();
    return error <= 2e-6 ? Control::Stop : Control::Continue;
  };
  const History history = levenberg_marquardt(
      net, {interior, boundary}, {.iterations = 1000, .on_epoch = stop_at_target_error});
  std::printf("%.2f %zu %.1e\n", seconds, history.epochs.size(), error);
}
