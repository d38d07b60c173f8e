// ffwd-equations PROBLEM [SEED [ITERATIONS]]: solves a differential equation by Levenberg–Marquardt
// on one thread. Prints the CPU seconds, the iterations and the relative error. `burgers` stops at
// an error of 2e-6.
#include <cstdio>
#include <ctime>
#include <ffwd/conditions.hpp>
#include <map>
#include <numbers>
#include <string>

namespace {

using namespace ffwd;
using Points = Matrix<double>;
constexpr double pi = std::numbers::pi;

double get_cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

struct Benchmark {
  std::uint64_t seed;
  Index max_iterations;
  detail::Random random{seed};

  // In the unit square.
  Points draw_points(Index count) {
    return Points::NullaryExpr(2, count, [&] { return random.uniform(); });
  }

  // On its four sides.
  Points draw_boundary_points(Index count) {
    Points points = draw_points(count);
    for (Index i = 0; i < count; ++i) points(i % 2, i) = i % 4 < 2 ? 0 : 1;
    return points;
  }

  Network<double> make_network(const std::vector<Index>& sizes) const {
    return Network<double>(sizes, {.hidden = Tanh{}, .output = Identity{}, .seed = seed});
  }

  // The time leaves out compute_error().
  void solve(Network<double>& net, const Conditions<double>& conditions,
             const std::function<double()>& compute_error, double target_error = 0) const {
    double error = compute_error();
    double seconds = 0;
    double start = get_cpu_seconds();
    const auto measure = [&](const EpochReport& /*report*/) {
      seconds += get_cpu_seconds() - start;
      error = compute_error();
      start = get_cpu_seconds();
      return error <= target_error ? Control::Stop : Control::Continue;
    };
    const History history = levenberg_marquardt(
        net, conditions, {.iterations = max_iterations, .threads = 1, .on_epoch = measure});
    std::printf("%.2f %zu %.1e\n", seconds, history.epochs.size(), error);
  }
};

double compute_l2_error(const Network<double>& net, const Points& points,
                        const Matrix<double>& exact) {
  return (net.feedforward(points) - exact).norm() / exact.norm();
}

const auto compute_boundary_error = [](const auto& u, const auto& /*x*/, const auto& v) {
  return u() - v[0];
};

// The CPU seconds of one JᵀJ by itself.
double time_gram_matrix(Index residual_count, Index parameter_count) {
  const Matrix<double> jacobian = Matrix<double>::Random(parameter_count, residual_count);
  detail::ThreadContext threads(1);
  detail::SymmetricMatrix<double> matrix(detail::choose_isa(), parameter_count, threads);
  const double start = get_cpu_seconds();
  matrix.assign_outer_products([&](const auto& add) {
    add({jacobian.data(), 1, parameter_count}, residual_count, [](Index /*row*/) { return 1.0; });
  });
  return get_cpu_seconds() - start;
}

// u_t + u u_x = ν u_xx. The exact solution is by the Cole–Hopf transformation.
void solve_burgers(Benchmark& benchmark) {
  constexpr double viscosity = 0.01 / pi;
  Points interior = benchmark.draw_points(6000);
  Points boundary = benchmark.draw_points(600);
  for (Points* points : {&interior, &boundary}) points->row(0) = 2 * points->row(0).array() - 1;
  interior.row(0).head(2000) *= 0.05;
  boundary.row(1).head(300).setZero();
  boundary.row(0).tail(300) = boundary.row(0).tail(300).cwiseSign();

  Points grid(2, 256 * 100);
  grid.row(0) = Eigen::RowVectorXd::LinSpaced(256, -1, 1).replicate(1, 100);
  grid.row(1) = Eigen::RowVectorXd::LinSpaced(100, 0, 1).replicate(256, 1).reshaped().transpose();
  Matrix<double> exact(1, grid.cols());
  const Eigen::ArrayXd s = Eigen::ArrayXd::LinSpaced(401, -12, 12);
  for (Index i = 0; i < grid.cols(); ++i) {
    const Eigen::ArrayXd angle = pi * (grid(0, i) - std::sqrt(4 * viscosity * grid(1, i)) * s);
    const Eigen::ArrayXd weight = (-angle.cos() / (2 * pi * viscosity) - s.square()).exp();
    exact(i) = -(angle.sin() * weight).sum() / weight.sum();
  }

  const Condition equation(interior, [](const auto& u, const auto& /*x*/) {
    return u.d(1) + u() * u.d(0) - viscosity * u.dd(0, 0);
  });
  const Condition edges(boundary, -(pi * boundary.row(0)).array().sin().matrix(),
                        compute_boundary_error, {.weight = 100});
  Network<double> net = benchmark.make_network({2, 20, 20, 20, 1});
  // The machine's speed varies, so JᵀJ is timed between the iterations.
  std::vector<double> gram_seconds;
  Index iteration = 0;
  benchmark.solve(
      net, {equation, edges},
      [&] {
        if (iteration++ % 16 == 0)
          gram_seconds.push_back(time_gram_matrix(6600, net.parameter_count()));
        return compute_l2_error(net, grid, exact);
      },
      2e-6);
  std::printf("One JᵀJ takes %.3f s\n",
              Eigen::Map<Eigen::VectorXd>(gram_seconds.data(), std::ssize(gram_seconds)).mean());
}

// Finds α = 0.1 in u_t = α u_xx, from α = 1. The ends are at 0, and the initial values are unknown.
// The noise is Gaussian, and `noise` is its deviation as a fraction of the observations' RMS.
void solve_heat(Benchmark& benchmark, double noise) {
  constexpr double diffusivity = 0.1;
  const Points sensors = benchmark.draw_points(200);
  Matrix<double> values = Matrix<double>::Zero(1, sensors.cols());
  for (const double k : {pi, 2 * pi}) {
    values.array() += pi / k * (k * sensors.row(0)).array().sin() *
                      (-diffusivity * k * k * sensors.row(1)).array().exp();
  }
  const double deviation = noise * std::sqrt(values.cwiseAbs2().mean());
  for (double& value : values.row(0)) value += deviation * benchmark.random.normal();

  Points ends = benchmark.draw_points(100);
  ends.row(0) = ends.row(0).array().round();
  const Condition equation(benchmark.draw_points(1000), [](const auto& u, const auto& /*x*/) {
    return u.d(1) - u.parameter("diffusivity") * u.dd(0, 0);
  });
  const Condition boundary(ends, [](const auto& u, const auto& /*x*/) { return u(); });
  Network<double> net = benchmark.make_network({2, 20, 20, 1});
  net.add_parameter("diffusivity", 1, 1.0);
  benchmark.solve(net, {equation, boundary, Condition(sensors, values, compute_boundary_error)},
                  [&] { return std::abs(net.tensor("diffusivity")(0, 0) / diffusivity - 1); });
}

// ∇²u + u = f, where u = sin πx sin 4πy. It has `point_count` points, a fifth on the boundary.
void solve_helmholtz(Benchmark& benchmark, Index width, Index point_count) {
  const auto compute_exact = [](const Points& x) -> Matrix<double> {
    return (pi * x.row(0)).array().sin() * (4 * pi * x.row(1)).array().sin();
  };
  const Points interior = benchmark.draw_points(point_count / 5 * 4);
  const Condition equation(interior, (1 - 17 * pi * pi) * compute_exact(interior),
                           [](const auto& u, const auto& /*x*/, const auto& v) {
                             return u.dd(0, 0) + u.dd(1, 1) + u() - v[0];
                           });
  const Condition boundary(benchmark.draw_boundary_points(point_count / 5),
                           [](const auto& u, const auto& /*x*/) { return u(); }, {.weight = 100});
  const Points test_points = benchmark.draw_points(2000);
  Network<double> net = benchmark.make_network({2, width, width, 1});
  benchmark.solve(net, {equation, boundary},
                  [&] { return compute_l2_error(net, test_points, compute_exact(test_points)); });
}

// The steady Navier–Stokes equations at a Reynolds number of 40, with Kovasznay's solution. The
// outputs are the two velocities and the pressure.
void solve_kovasznay(Benchmark& benchmark) {
  constexpr double viscosity = 1.0 / 40;
  const auto compute_exact = [](const Points& x) {
    const double lambda = 0.5 / viscosity - std::hypot(0.5 / viscosity, 2 * pi);
    const Eigen::ArrayXXd decay = (lambda * x.row(0)).array().exp();
    const Eigen::ArrayXXd angle = 2 * pi * x.row(1);
    Matrix<double> exact(3, x.cols());
    exact << 1 - decay * angle.cos(), lambda / (2 * pi) * decay * angle.sin(),
        (1 - decay.square()) / 2;
    return exact;
  };
  const Condition equations(benchmark.draw_points(800), [](const auto& u, const auto& /*x*/) {
    const auto momentum = [&](int i) {
      return u[0]() * u[i].d(0) + u[1]() * u[i].d(1) + u[2].d(i) -
             viscosity * (u[i].dd(0, 0) + u[i].dd(1, 1));
    };
    return std::array{momentum(0), momentum(1), u[0].d(0) + u[1].d(1)};
  });
  const Points sides = benchmark.draw_boundary_points(200);
  const Condition boundary(sides, compute_exact(sides),
                           [](const auto& u, const auto& /*x*/, const auto& v) {
                             return std::array{u[0]() - v[0], u[1]() - v[1], u[2]() - v[2]};
                           },
                           {.weight = 100});
  const Points test_points = benchmark.draw_points(2000);
  Network<double> net = benchmark.make_network({2, 20, 20, 3});
  benchmark.solve(net, {equations, boundary},
                  [&] { return compute_l2_error(net, test_points, compute_exact(test_points)); });
}

}  // namespace

int main(int argc, char** argv) {
  struct Entry {
    void (*solve)(Benchmark&);
    Index iterations;
  };
  const std::map<std::string, Entry> problems{
      {"burgers", {solve_burgers, 600}},
      {"heat", {[](Benchmark& benchmark) { solve_heat(benchmark, 0); }, 200}},
      {"noisy-heat", {[](Benchmark& benchmark) { solve_heat(benchmark, 0.01); }, 200}},
      {"helmholtz", {[](Benchmark& benchmark) { solve_helmholtz(benchmark, 20, 2000); }, 200}},
      {"kovasznay", {solve_kovasznay, 200}},
      {"large", {[](Benchmark& benchmark) { solve_helmholtz(benchmark, 222, 4000); }, 2}}};
  const auto problem = problems.find(argc > 1 ? argv[1] : "");
  if (problem == problems.end()) {
    std::fputs("usage: ffwd-equations PROBLEM [SEED [ITERATIONS]], where PROBLEM is one of:",
               stderr);
    for (const auto& entry : problems) std::fprintf(stderr, " %s", entry.first.c_str());
    std::fputs("\n", stderr);
    return 2;
  }
  Benchmark benchmark{argc > 2 ? std::stoull(argv[2]) : 0,
                      argc > 3 ? std::stol(argv[3]) : problem->second.iterations};
  problem->second.solve(benchmark);
}
