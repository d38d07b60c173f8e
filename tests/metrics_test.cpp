#include "support/support.hpp"

TEST_CASE("accuracy uses the argmax of the outputs", "[metrics]") {
  Network<float> net({3, 3}, {.output = Identity{}});
  net.weights(0).setIdentity();
  const Matrix<float> outputs{{5, 0, 1, -3}, {1, 2, 0, -2}, {0, 1, 4, -4}};
  CHECK(accuracy(net, outputs, one_hot<float>({0, 1, 0, 1}, 3)) == 0.75);
  CHECK_THROWS_ERROR("sample 0 do not name a class", accuracy(net, outputs, outputs));
  CHECK_THROWS_ERROR("one_hot()", accuracy(net, outputs, Matrix<float>{{0, 1, 0, 1}}));
  CHECK_THROWS_ERROR("inputs hold nan",
                     accuracy(net, outputs * test::nan<float>, one_hot<float>({0, 1, 0, 1}, 3)));
}

TEST_CASE("accuracy thresholds a single output at 0.5", "[metrics]") {
  const auto net = test::make_activation_network<float>(Sigmoid{});
  const Matrix<float> inputs{{-1, 1, 2, -2}};
  CHECK(accuracy(net, inputs, Matrix<float>{{0, 1, 0, 1}}) == 0.5);
  CHECK_THROWS_ERROR("sample 2", accuracy(net, inputs, Matrix<float>{{0, 1, 0.3F, 1}}));
}

TEST_CASE("The confusion matrix counts actual against predicted", "[metrics]") {
  const Confusion confusion =
      confusion_matrix(test::make_activation_network<float>(Sigmoid{}),
                       Matrix<float>{{1, 1, 1, -1, -1}}, Matrix<float>{{1, 0, 0, 0, 1}});
  CHECK(confusion.counts(0, 1) == 2);
  CHECK(confusion.counts.sum() == 5);
  CHECK(confusion.precision(1) == 1.0 / 3);
  CHECK(confusion.recall(1) == 0.5);
  CHECK_THROWS_ERROR("label is 2", confusion.recall(2));
}

TEST_CASE("rmse and r_squared match their formulas", "[metrics]") {
  const auto net = test::make_activation_network<double>(Identity{});
  const Dataset<double> data{Matrix<double>{{1, 2, 3, 8}}, Matrix<double>{{1, 2, 3, 6}}};
  CHECK(rmse(net, data) == 1);
  CHECK(std::abs(r_squared(net, data) - (1 - 4.0 / 14)) < 1e-15);
  CHECK(r_squared(net, data.inputs, Matrix<double>::Ones(1, 4)) == 0);
}

TEST_CASE("A single unbounded output has no threshold", "[metrics]") {
  auto net = test::make_activation_network<float>(Identity{});
  const Dataset<float> data{Matrix<float>{{-1, 0.25F}}, Matrix<float>{{0, 1}}};
  CHECK_THROWS_ERROR("set_activation(0, Sigmoid{})", accuracy(net, data));
  CHECK_THROWS_ERROR("threshold", confusion_matrix(net, data));
  CHECK_THROWS_ERROR(
      "threshold",
      train(net, data, {.validation = data, .early_stopping = {1, Monitor::Accuracy}}));
  CHECK(!train(net, data, {.validation = data}).epochs[0].validation_accuracy);
}
