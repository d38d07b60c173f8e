// A custom activation and a custom cost. Both are vectorised, as the built-in ones are.
#include <ffwd/ffwd.hpp>
#include <iostream>

struct Softsign {
  template <class T>
  T value(T z) const {
    return z / (1 + ffwd::abs(z));
  }
  template <class T>
  T derivative(T /*z*/, T a) const {
    return (1 - ffwd::abs(a)) * (1 - ffwd::abs(a));
  }
};

// Quadratic for small errors and logarithmic for large ones, so it is robust to outliers.
struct Cauchy {
  double scale = 0.1;

  template <class T>
  T value(T a, T y) const {
    const T error = (a - y) / scale;
    return ffwd::log1p(error * error) / 2;
  }
  template <class T>
  T derivative(T a, T y) const {
    return (a - y) / (scale * scale + (a - y) * (a - y));
  }
};

int main() {
  const ffwd::Matrix<float> x = ffwd::Vector<float>::LinSpaced(500, -3, 3).transpose();
  const ffwd::Matrix<float> true_values = x.array().sin();
  ffwd::Matrix<float> y = true_values;
  for (int i = 0; i < y.cols(); i += 10) y(i) += 5;  // Every tenth target is an outlier.

  const auto measure_error = [&](const ffwd::Cost<float>& cost) {
    ffwd::Network<float> net({1, 32, 1}, {.hidden = Softsign{}, .output = ffwd::Identity{}});
    ffwd::train(net, x, y, {.epochs = 300, .cost = cost, .optimizer = ffwd::Adam{.rate = 0.01}});
    return (net.feedforward(x) - true_values).cwiseAbs().mean();
  };
  std::cout << "Mean absolute error against the true function\n";
  std::cout << "quadratic cost: " << measure_error(ffwd::Quadratic{}) << '\n';
  std::cout << "Cauchy cost:    " << measure_error(Cauchy{}) << '\n';
}
