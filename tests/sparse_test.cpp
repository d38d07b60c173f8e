// Sparse inputs and integer labels give the same results as their dense equivalents.
#include <Eigen/SparseCore>
#include <ffwd/fit.hpp>
#include <ffwd/solvers.hpp>
#include <list>

#include "support/allocations.hpp"
#include "support/support.hpp"

namespace {

template <class S>
using Sparse = Eigen::SparseMatrix<S>;

std::vector<int> make_random_labels(Index count, std::uint32_t classes) {
  detail::Random random(5);
  std::vector<int> labels;
  for (Index i = 0; i < count; ++i) labels.push_back(static_cast<int>(random.draw_index(classes)));
  return labels;
}

// Each sample has one word that determines its class, and five random words.
Dataset<float, Sparse<float>, std::vector<int>> make_documents(Index features, Index count,
                                                               int classes) {
  const std::vector<int> labels = make_random_labels(count, static_cast<std::uint32_t>(classes));
  detail::Random random(6);
  std::vector<Eigen::Triplet<float>> words;
  for (int sample = 0; const int label : labels) {
    words.emplace_back(label, sample, 1.0F);
    for (int i = 0; i < 5; ++i) {
      const auto other = random.draw_index(static_cast<std::uint32_t>(features - classes));
      words.emplace_back(classes + static_cast<int>(other), sample, 1.0F);
    }
    ++sample;
  }
  Sparse<float> inputs(features, count);
  inputs.setFromTriplets(words.begin(), words.end());
  return {inputs, labels};
}

}  // namespace

TEMPLATE_TEST_CASE("Sparse inputs and labels train as their dense equivalents do", "[sparse]",
                   float, double) {
  using S = TestType;
  const test::IsaGuard isa(GENERATE("baseline", "avx2", "avx512"));
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    detail::Random random(seed);
    const Index width = std::array{1, 3, 8, 17, 70, 300}[random.draw_index(6)];
    const Index features = 1 + random.draw_index(300);
    Network<S> dense =
        seed % 6 == 5 ? Network<S>(features, {{width, Tanh{}}, AppendInputs{}, {4, Softmax{}}})
                      : Network<S>({features, width, 4}, {.hidden = Tanh{}, .output = Softmax{}});
    Matrix<S> x = test::make_random_matrix<S>(features, 300, seed, 0.05);
    x.row(0).array() += 3;
    const Sparse<S> sparse_x = x.sparseView();
    const std::vector<int> labels = make_random_labels(x.cols(), 4);
    if (seed % 4 == 1) fit_scaling(dense, x);
    if (seed % 4 == 2) fit_scaling(dense, sparse_x);
    TrainOptions<S> options{.epochs = 2,
                            .batch_size = std::array{1, 7, 64, 300}[random.draw_index(4)],
                            .optimizer = Sgd{.rate = 0.003, .momentum = random.draw_index(2) * 0.5},
                            .l2 = random.draw_index(4) == 0 ? 0.01 : 0,
                            .clip_norm = random.draw_index(4) == 0 ? 0.1 : 0};
    if (random.draw_index(3) == 0) options.class_weights = {1, 2, 0, 0.5};
    Network<S> sparse = dense;
    const Vector<S> start = dense.parameters();
    train(dense, x, one_hot<S>(labels, 4), options);
    train(sparse, sparse_x, labels, options);
    CHECK(test::compute_max_relative_error(sparse.parameters() - start,
                                           dense.parameters() - start) < 1000 * test::tolerance<S>);
    CHECK(test::compute_max_relative_error(dense.feedforward(sparse_x), dense.feedforward(x)) <
          test::tolerance<S>);
  }
}

TEST_CASE("Every function accepts sparse inputs and labels", "[sparse]") {
  Network<double> net({40, 9, 3}, {.hidden = Tanh{}, .output = Softmax{}});
  const Matrix<double> x = test::make_random_matrix<double>(40, 50, 1, 0.2);
  const Dataset<double, Sparse<double>, std::vector<int>> data{x.sparseView(),
                                                               make_random_labels(50, 3)};
  const Dataset<double> plain{x, one_hot<double>(data.targets, 3)};
  const auto is_near = [](const auto& a, const auto& b) {
    return test::compute_max_relative_error(a, b) < 1e-11;
  };

  CHECK(accuracy(net, data) == accuracy(net, plain));
  CHECK(confusion_matrix(net, data).counts == confusion_matrix(net, plain).counts);
  CHECK(std::abs(mean_cost(net, data) - mean_cost(net, plain)) < 1e-12);
  CHECK(std::abs(rmse(net, data) - rmse(net, plain)) < 1e-12);
  CHECK(is_near(gradient(net, data).parameters(), gradient(net, plain).parameters()));
  CHECK(is_near(net.backprop(data.inputs.col(4), {2}).parameters(),
                net.backprop(x.col(4), Eigen::Vector3i(0, 0, 1)).parameters()));
  CHECK(is_near(net.jacobian(data.inputs.col(4)), net.jacobian(x.col(4))));
  CHECK_THROWS_ERROR("sparse", gradient(net, data).inputs());

  const auto parts = split(data, 0.3, 7);
  const Split<double> plain_parts = split(plain, 0.3, 7);
  CHECK(Matrix<double>(parts.validation.inputs) == plain_parts.validation.inputs);
  CHECK(one_hot<double>(parts.train.targets, 3) == plain_parts.train.targets);

  Network<double> other = net;
  const History history = train(net, parts.train, {.epochs = 2, .validation = parts.validation});
  const History expected =
      train(other, plain_parts.train, {.epochs = 2, .validation = plain_parts.validation});
  CHECK(history.epochs[1].validation_accuracy == expected.epochs[1].validation_accuracy);
  lbfgs(net, data, {.iterations = 2});
  lbfgs(other, plain, {.iterations = 2});
  levenberg_marquardt(net, data, {.iterations = 1});
  levenberg_marquardt(other, plain, {.iterations = 1});
  CHECK(test::compute_max_relative_error(net.parameters(), other.parameters()) < 1e-7);
}

TEST_CASE("Sparse matrices and labels are accepted in every storage format", "[sparse]") {
  const Network<float> net({30, 20, 3}, {.output = Softmax{}});
  const Matrix<float> x = test::make_random_matrix<float>(30, 12, 1, 0.2);
  const Matrix<float> expected = net.feedforward(x);
  const Sparse<float> sparse_x = x.sparseView();
  const auto agrees = [&](const auto& inputs, const auto& outputs) {
    return test::compute_max_relative_error(net.feedforward(inputs), outputs) < 1e-5;
  };
  const Eigen::SparseMatrix<float, Eigen::RowMajor> row_major = sparse_x.transpose();
  Sparse<float> uncompressed = sparse_x;
  uncompressed.reserve(Eigen::VectorXi::Constant(12, 9));
  CHECK(agrees(uncompressed, expected));
  CHECK(agrees(row_major.transpose(), expected));
  CHECK(agrees(Eigen::SparseMatrix<double, Eigen::RowMajor, long>(sparse_x.cast<double>()),
               expected));
  CHECK(agrees(sparse_x.middleCols(3, 4), expected.middleCols(3, 4)));
  CHECK(agrees(Eigen::SparseVector<float>(sparse_x.col(5)), expected.col(5)));
  CHECK(agrees(0.5F * sparse_x + 0.5F * sparse_x, expected));
  CHECK(agrees(Sparse<float>(30, 2), net.feedforward(Matrix<float>::Zero(30, 2))));

  const std::vector<int> labels = make_random_labels(12, 3);
  const double cost = mean_cost(net, x, one_hot<float>(labels, 3));
  CHECK(mean_cost(net, x, std::list<std::uint8_t>(labels.begin(), labels.end())) == cost);
  CHECK(mean_cost(net, x, Eigen::VectorXi::Map(labels.data(), 12)) == cost);
  CHECK(mean_cost(net, x, Sparse<float>(one_hot<float>(labels, 3).sparseView())) == cost);
  const Network<float> binary({30, 1});
  CHECK(mean_cost(binary, x.leftCols(3), {0, 1, 1}) ==
        mean_cost(binary, x.leftCols(3), Eigen::RowVector3f(0, 1, 1)));
}

TEST_CASE("Invalid labels and sparse inputs are rejected, and change nothing", "[sparse]") {
  Network<float> net({4, 3}, {.output = Softmax{}});
  const Vector<float> start = net.parameters();
  Sparse<float> x = Matrix<float>::Identity(4, 3).sparseView();
  CHECK_THROWS_ERROR("sample 2 has label 3", train(net, x, {0, 1, 3}));
  CHECK_THROWS_ERROR("sample 1 has label -1", accuracy(net, x, {0, -1, 2}));
  CHECK_THROWS_ERROR("sample 0 has label 4294967296",
                     train(net, x, std::vector{1LL << 32, 0LL, 0LL}));
  CHECK_THROWS_ERROR("but targets have 2", train(net, x, {0, 1}));
  CHECK_THROWS_ERROR("floating-point targets", mean_cost(Network<float>({4, 1}), x, {0, 1, 2}));
  CHECK_THROWS_ERROR("sparse", train(net, x, {0, 1, 2}, {.transform = [](auto, auto, auto) {}}));
  const int starts[] = {0, 1};
  const int row = 4;
  const float value = 1;
  CHECK_THROWS_ERROR(
      "in row 4", net.feedforward(Eigen::Map<const Sparse<float>>(4, 1, 1, starts, &row, &value)));
  x.coeffRef(2, 2) = test::nan<float>;
  CHECK_THROWS_ERROR("at sample 2, feature 2", train(net, x, {0, 1, 2}, {.batch_size = 1}));
  CHECK_THROWS_ERROR("at sample 2, feature 2", Trainer<float>(net).step(x, {0, 1, 2}));
  CHECK(net.parameters() == start);
  Network<float> normed(4, {LayerNorm{}, {3, Softmax{}}});
  CHECK_THROWS_ERROR("begins with a Dense", Trainer<float>(normed, {.optimizer = SparseAdam{}}));
}

TEST_CASE("SparseAdam matches PyTorch step for step", "[sparse]") {
  // tests/recorded/record_sparse_adam.py printed these.
  const std::vector<double> recorded = {
#include "recorded/sparse_adam.inc"
  };
  const bool is_sparse = GENERATE(true, false);
  const double clip_norm = GENERATE(0, 1e9);  // Clipping materializes the full gradient.
  Network<double> net({6, 3, 2}, {.hidden = Relu{}, .output = Softmax{}});
  net.set_parameters(Eigen::ArrayXd::LinSpaced(29, 1, 29).sin());
  Trainer<double> trainer(
      net, {.optimizer = SparseAdam{.rate = 0.1, .epsilon = 1e-3}, .clip_norm = clip_norm});
  for (int step = 0; step < 8; ++step) {
    Matrix<double> x = Matrix<double>::Zero(6, 2);
    x(step % 5, 0) = 1;
    x(step * 3 % 4, 1) = -2;
    is_sparse ? trainer.step(Sparse<double>(x.sparseView()), {step % 2, 1})
              : trainer.step(x, {step % 2, 1});
  }
  CHECK(test::compute_max_relative_error(net.parameters(), samples(recorded, 29)) < 1e-12);
}

TEST_CASE("Sparse training is independent of the thread count", "[sparse]") {
  const auto data = make_documents(3000, 600, 5);
  const Optimizer<float> optimizer = GENERATE(as<Optimizer<float>>(), SparseAdam{}, Adam{}, Sgd{});
  const auto train_parameters = [&](int threads) {
    Network<float> net({3000, 200, 5}, {.hidden = Relu{}, .output = Softmax{}});
    train(net, data, {.epochs = 1, .batch_size = 300, .optimizer = optimizer, .threads = threads});
    return net.parameters();
  };
  CHECK(train_parameters(1) == train_parameters(3));
}

TEST_CASE("A Predictor accepts sparse inputs without allocating", "[sparse]") {
  Network<float> net({50, 20, 3}, {.hidden = Relu{}});
  const Matrix<float> x = test::make_random_matrix<float>(50, 200, 1, 0.1);
  const Sparse<float> sparse_x = x.sparseView();
  if (GENERATE(false, true)) fit_scaling(net, x);
  Predictor<float> predictor(net);
  Matrix<float> y(3, 200);
  CHECK(test::count_allocations([&] {
          predictor(sparse_x, y);
          predictor(sparse_x.col(7), y.col(7));
        }).count == 0);
  CHECK(test::compute_max_relative_error(y, net.feedforward(x)) < 1e-5);
}

TEST_CASE("Many features and many classes are never made dense", "[sparse]") {
  // As plain matrices, these inputs would take 80 GB, and the targets 800 MB.
  const auto data = make_documents(1'000'000, 20'000, 10'000);
  Network<float> net({1'000'000, 2, 10'000}, {.hidden = Tanh{}, .output = Softmax{}});
  const double before =
      mean_cost(net, data.inputs.leftCols(500), std::span(data.targets).first(500));
  fit_scaling(net, data.inputs);
  CHECK(input_scaling(net)->mean.isZero(0));
  train(net, data, {.epochs = 1, .batch_size = 100, .optimizer = SparseAdam{.rate = 0.01}});
  CHECK(mean_cost(net, data.inputs.leftCols(500), std::span(data.targets).first(500)) < before);
}

TEST_CASE("fit learns from sparse inputs and labels", "[sparse]") {
  const Fit<float> result = fit(make_documents(20'000, 4000, 4), {.effort = 0.01});
  CHECK(result.network.output_size() == 4);
  CHECK(result.accuracy > 0.95);
}
