#include <cmath>

#include "support/support.hpp"

namespace {

struct Swish {
  template <class T>
  T value(T z) const {
    return z / (1 + ffwd::exp(-z));
  }
  template <class T>
  T derivative(T z, T a) const {
    return a + (1 - a) / (1 + ffwd::exp(-z));
  }
};

struct ScalarSwish {
  double value(double z) const { return z / (1 + std::exp(-z)); }
  double derivative(double z, double a) const { return a + (1 - a) / (1 + std::exp(-z)); }
};

}  // namespace

TEMPLATE_TEST_CASE("Saturating activations reach their limits", "[activation]", float, double) {
  using S = TestType;
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const Index width = GENERATE(1, 17);
  const Matrix<S> x{{S{1e10}, S{-1e10}, test::infinity<S>, -test::infinity<S>}};
  CHECK(test::make_activation_network<S>(Tanh{}, width).feedforward(x) ==
        Matrix<S>{{1, -1, 1, -1}}.replicate(width, 1));
  CHECK(test::make_activation_network<S>(Sigmoid{}, width).feedforward(x) ==
        Matrix<S>{{1, 0, 1, 0}}.replicate(width, 1));
}

TEMPLATE_TEST_CASE("A NaN input propagates to the outputs", "[activation]", float, double) {
  using S = TestType;
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  for (const Activation<S>& activation :
       std::vector<Activation<S>>{Relu{}, Tanh{}, Sigmoid{}, Softmax{}}) {
    const Network<S> net({300, 70, 3}, {.hidden = Relu{}, .output = activation});
    Matrix<S> x = test::make_random_matrix<S>(300, 20, 1, 0.02);
    x(7, 1) = test::nan<S>;
    CHECK(net.feedforward(x).col(1).array().isNaN().all());
    CHECK(net.feedforward(x).col(2).allFinite());
    CHECK(net.feedforward(x.col(1)).array().isNaN().all());
  }
}

TEST_CASE("Softmax subtracts each sample's maximum", "[activation]") {
  Network<float> net({2, 2}, {.output = Softmax{}});
  net.weights(0).setIdentity();
  CHECK(net.feedforward(Matrix<float>{{-2139, 2139}, {-2407, 2407}}) ==
        Matrix<float>::Identity(2, 2));
}

TEST_CASE("A custom activation works on SIMD packs or on doubles", "[activation]") {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  Network<double> packed({5, 19, 3, 2}, {.hidden = Swish{}});
  Network<double> plain({5, 19, 3, 2}, {.hidden = ScalarSwish{}});
  const auto sample = test::make_random_data(packed, 1);
  CHECK(test::compute_max_relative_error(
            test::flatten_parameters(packed.backprop(sample.inputs, sample.targets)),
            test::compute_numerical_gradient(plain, sample, {})) < 1e-7);

  const auto data = test::make_random_data(packed, 37);
  Trainer<double>(packed).step(data);
  Trainer<double>(plain).step(data);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(packed),
                                         test::flatten_parameters(plain)) < 1e-10);
  CHECK(Activation<double>(Swish{}).name() == "Swish");
}

TEMPLATE_TEST_CASE("Activations match their formulas", "[activation]", float, double) {
  using S = TestType;
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const std::pair<Activation<S>, double (*)(double)> cases[] = {
      {LeakyRelu{0.2}, [](double z) { return z > 0 ? z : 0.2 * z; }},
      {Elu{0.7}, [](double z) { return z > 0 ? z : 0.7 * std::expm1(z); }},
      {Selu{},
       [](double z) {
         return 1.0507009873554805 * (z > 0 ? z : 1.6732632423543772 * std::expm1(z));
       }},
      {Gelu{}, [](double z) { return z * (1 + std::erf(z / std::sqrt(2))) / 2; }},
      {GeluTanh{},
       [](double z) {
         return z * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (z + 0.044715 * z * z * z))) /
                2;
       }},
      {Silu{}, [](double z) { return z / (1 + std::exp(-z)); }},
      {Softplus{}, [](double z) { return std::log1p(std::exp(z)); }},
      {Exponential{}, [](double z) { return std::exp(z); }},
      {Clip{-1, 2}, [](double z) { return std::clamp(z, -1.0, 2.0); }},
      {Mish{}, [](double z) { return z * std::tanh(std::log1p(std::exp(z))); }},
      {Softsign{}, [](double z) { return z / (1 + std::abs(z)); }},
      {HardSwish{}, [](double z) { return z * std::clamp(z + 3, 0.0, 6.0) / 6; }},
      {Sine{3}, [](double z) { return std::sin(3 * z); }}};
  const Matrix<S> z = 6 * test::make_random_matrix<S>(1, 300);
  for (const auto& entry : cases) {
    CAPTURE(entry.first.name());
    const auto net = test::make_activation_network<S>(entry.first);
    CHECK(test::compute_max_relative_error(net.feedforward(z),
                                           z.template cast<double>().unaryExpr(entry.second)) <
          test::tolerance<S> / 10);
    CHECK(net.feedforward(z).minCoeff() >= static_cast<S>(entry.first.range().low));
    CHECK(net.feedforward(Matrix<S>{{S{-0x1p100}, S{80}}}).allFinite());
    CHECK(std::isnan(net.feedforward(Matrix<S>{{test::nan<S>}})(0)));
  }
  CHECK_THROWS_ERROR("below its high", Activation<S>(Clip{1, 1}));
  CHECK_THROWS_ERROR("alpha is 0", Activation<S>(Elu{0}));
}

TEST_CASE("LogSoftmax predicts the logarithm and trains as Softmax", "[activation]") {
  Network<double> plain({4, 20, 5}, {.output = Softmax{}});
  Network<double> logarithmic({4, 20, 5}, {.output = LogSoftmax{}});
  const auto data = test::make_random_data(plain, 30);
  train(plain, data);
  train(logarithmic, data);
  CHECK(test::compute_max_relative_error(logarithmic.feedforward(data.inputs),
                                         plain.feedforward(data.inputs).array().log()) < 1e-14);
  CHECK_THROWS_ERROR("needs CrossEntropy", train(logarithmic, data, {.cost = Quadratic{}}));
}

TEMPLATE_TEST_CASE("The derivatives of rectifiers are 0 or 1 at extreme inputs", "[activation]",
                   float, double) {
  using S = TestType;
  const S z = GENERATE(S{1e20F}, std::numeric_limits<S>::max(), test::infinity<S>);
  for (const Activation<S>& rectifier : std::vector<Activation<S>>{
           Relu{}, Elu{}, Gelu{}, GeluTanh{}, Silu{}, Softplus{}, Mish{}, HardSwish{}}) {
    CAPTURE(rectifier.name(), z);
    CHECK(test::make_activation_network<S>(rectifier).jacobian(Matrix<S>{{z}})(0) == 1);
    CHECK(test::make_activation_network<S>(rectifier).jacobian(Matrix<S>{{-z}})(0) == 0);
  }
}

TEST_CASE("A SIREN fits an image from the default initialization", "[activation]") {
  const auto make_image_data = [](std::uint64_t seed) {
    const Matrix<float> points = test::make_random_matrix<float>(2, 2000, seed);
    return Dataset<float>{points,
                          (6 * points.row(0).array()).sin() * (5 * points.row(1).array()).cos()};
  };
  Network<float> net({2, 64, 64, 64, 1}, {.hidden = Sine{30}, .output = Identity{}});
  train(net, make_image_data(1), {.epochs = 8, .batch_size = 64});
  CHECK(r_squared(net, make_image_data(2)) > 0.95);
}
