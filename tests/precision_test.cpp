// Training and prediction in reduced precision.
#include "support/allocations.hpp"
#include "support/support.hpp"

namespace {

void check_training(Precision low_precision, double max_error) {
  allow_amx();
  const Network<float> start({300, 272, 200, 3}, {.hidden = Tanh{}, .output = Identity{}});
  const Dataset<float> data = test::make_random_data(start, 400);
  const auto get_update = [&](Precision precision, int threads) -> Vector<float> {
    Network<float> net = start;
    Trainer<float> trainer(
        net, {.batch_size = 400, .optimizer = Sgd{}, .threads = threads, .precision = precision});
    if (trainer.precision() != precision)
      test::skip("this precision is not accelerated on this processor");
    CHECK(trainer.precision(2) == Precision::Full);
    CHECK(test::count_allocations([&] { trainer.step(data); }).count == 0);
    return net.parameters() - start.parameters();
  };
  const Vector<float> rounded = get_update(low_precision, 1);
  const double error = test::compute_max_relative_error(rounded, get_update(Precision::Full, 1));
  CHECK(error > 1e-5);
  CHECK(error < max_error);
  CHECK(rounded == get_update(low_precision, 2));
  CHECK(rounded == get_update(low_precision, 5));
}

}  // namespace

TEST_CASE("Training in bfloat16 approximates float, and is independent of the thread count",
          "[bfloat16]") {
  check_training(Precision::Bfloat16, 0.02);
}

TEST_CASE("Training in int16 approximates float, and is independent of the thread count",
          "[int16]") {
  const test::IsaGuard isa(GENERATE("baseline", "avx2", "avx512"));
  check_training(Precision::Int16, 0.002);
}

TEST_CASE("A reduced-precision Predictor approximates float, or reports Precision::Full",
          "[precision]") {
  const test::IsaGuard isa(GENERATE("baseline", "avx2", "avx512"));
  if (GENERATE(false, true)) allow_amx();
  const Precision precision =
      GENERATE(Precision::Full, Precision::Bfloat16, Precision::Int16, Precision::Int8);
  const auto network = [](int seed) {
    return Network<float>(
        70, {Dense{96}, Residual{LayerNorm{}, Dense{130, Relu{}}, Dense{96}}, {3, Softmax{}}},
        seed);
  };
  const Network<float> net = network(1);
  Matrix<float> x = test::make_random_matrix<float>(70, 130);
  x.col(1).setZero();
  const Predictor<float> first(network(2), {.precision = precision});
  Predictor<float> predictor = first;
  Matrix<float> y(3, 130);
  Vector<float> one(3);
  CHECK(test::count_allocations([&] {
          predictor.update(net);
          predictor(x, y);
          predictor(x.col(9), one);
        }).count == 0);
  CHECK(predictor.precision(3) == Precision::Full);
  CHECK(test::compute_max_relative_error(one, y.col(9)) < 1e-3);

  const PrecisionError error = precision_error(net, x, precision);
  CHECK(error.ran == predictor.precision());
  CHECK(std::abs(error.largest - (y - net.feedforward(x)).cwiseAbs().maxCoeff()) < 1e-5);
  CHECK((error.largest < 1e-5) == (error.ran == Precision::Full));
  CHECK(error.largest < 0.03);
  CHECK(error.changed_classes < 0.05);

  x(69, 4) = test::nan<float>;
  predictor(x, y);
  CHECK(y.col(4).array().isNaN().all());
  CHECK(y.array().isNaN().count() == 3);
}

TEST_CASE("An inapplicable precision is rejected", "[precision]") {
  Network<float> net({4, 2});
  Network<double> precise({4, 2});
  CHECK_THROWS_ERROR("for a Predictor", Trainer<float>(net, {.precision = Precision::Int8}));
  CHECK_THROWS_ERROR("Network<float>",
                     Trainer<double>(precise, {.precision = Precision::Bfloat16}));
  CHECK_THROWS_ERROR("Network<float>", Predictor<double>(precise, {.precision = Precision::Int8}));
  CHECK_THROWS_ERROR("max_batch", Predictor<float>(net, {.max_batch = -1}));
  CHECK(Predictor<float>(net, {.precision = Precision::Int8}).precision() == Precision::Full);
}
