// The error of int8 weights does not depend on the scale of any unit.
#include <cfenv>
#include <ffwd/c_export.hpp>
#include <ffwd/onnx.hpp>

#include "support/files.hpp"
#include "support/support.hpp"

namespace quantization_test {

Network<float> make_network(std::uint64_t seed = 0) {
  return Network<float>({128, 128, 128, 100},
                        {.hidden = Relu{}, .output = Identity{}, .seed = seed});
}

// Of a Predictor, and of the C export.
std::array<double, 2> measure_int8_errors(const Network<float>& net, const Matrix<float>& x) {
  return {precision_error(net, x, Precision::Int8).rms,
          precision_error(net, x, CWeights::Int8).rms};
}

TEST_CASE("Rescaling a ReLU unit or an input leaves the int8 error within a factor of 2",
          "[quantization]") {
  const int seed = GENERATE(Catch::Generators::range(0, 12));
  CAPTURE(seed);
  detail::Random random(static_cast<std::uint64_t>(seed));
  Network<float> net = make_network(random.bits());
  Matrix<float> x = test::make_random_matrix<float>(128, 16, random.bits());
  const auto before = measure_int8_errors(net, x);
  for (int i = 0; i <= seed / 3; ++i) {
    const Index layer = (seed + i) % 3;
    const Index unit = random.draw_index(128);
    const float factor = (seed + i) % 2 == 0 ? 1000 : 0.001F;
    if (layer == 0) x.row(unit) *= factor;
    if (layer > 0) net.weights(layer - 1).row(unit) *= factor;
    net.weights(layer).col(unit) /= factor;
  }
  const auto after = measure_int8_errors(net, x);
  CHECK(before[1] > 1e-4);
  CHECK(before[1] < 0.03);
  CHECK(after[0] <= 2 * before[0] + 1e-6);
  CHECK(after[1] <= 2 * before[1]);
}

TEST_CASE("changed_classes counts the changes of a network that outputs logits", "[quantization]") {
  Network<float> net = make_network();
  net.weights(2) = net.weights(2).row(0).replicate(100, 1).eval() +
                   test::make_random_matrix<float>(100, 128) / 2000;
  const Matrix<float> x = test::make_random_matrix<float>(128, 50);
  const double fraction = precision_error(net, x, CWeights::Int8).changed_classes;
  CHECK(fraction > 0.1);
  net.set_activation(2, Softmax{});
  CHECK(precision_error(net, x, CWeights::Int8).changed_classes == fraction);
}

TEST_CASE("Predictions do not depend on the caller's rounding mode", "[quantization]") {
  Network<float> net = make_network();
  net.set_activation(1, Sigmoid{});
  const Matrix<float> x = test::make_random_matrix<float>(128, 9);
  const auto predict = [&](Precision precision) {
    Matrix<float> y(100, 9);
    Predictor<float>(net, {.precision = precision})(x, y);
    return y;
  };
  for (const Precision precision : {Precision::Full, Precision::Int8}) {
    const Matrix<float> expected = predict(precision);
    for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      std::fesetround(mode);
      const Matrix<float> actual = predict(precision);
      const int restored = std::fegetround();
      std::fesetround(FE_TONEAREST);
      CHECK(restored == mode);
      CHECK(actual == expected);
    }
  }
}

TEST_CASE("Dead units with huge weights do not spoil an int8 export", "[quantization]") {
  const auto net = load_onnx<float>(FFWD_TESTS_DIRECTORY "/faults/quantization/dead_units.onnx");
  const Matrix<float> pixels = (8 * test::make_random_matrix<float>(64, 300).array() + 8).round();
  CHECK(precision_error(net, pixels, CWeights::Int8).changed_classes < 0.1);
}

TEST_CASE("Exports with different non-ASCII file names get different C names", "[quantization]") {
  const test::TemporaryDirectory directory;
  const Network<float> net({2, 1});
  save_c(net, directory / "актёр.h");
  save_c(net, directory / "судья.h");
  CHECK(test::read_file_bytes(directory / "актёр.h") !=
        test::read_file_bytes(directory / "судья.h"));
}

}  // namespace quantization_test
