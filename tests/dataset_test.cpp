#include <cstdint>
#include <span>

#include "support/support.hpp"

TEST_CASE("one_hot takes any range of integers", "[dataset]") {
  const Matrix<float> expected{{0, 1}, {0, 0}, {1, 0}};
  CHECK(one_hot<float>({2, 0}, 3) == expected);
  CHECK(one_hot<float>(std::vector<std::uint8_t>{2, 0}, std::size_t{3}) == expected);
  CHECK(one_hot<float>(Eigen::VectorXi{{2, 0}}, 3) == expected);
  CHECK_THROWS_ERROR("sample 1 has label 2", one_hot<float>({0, 2}, 2));
  CHECK_THROWS_ERROR("label -1", one_hot<float>({-1}, 2));
  CHECK_THROWS_ERROR("classes is 0", one_hot<float>({0}, 0));
}

TEST_CASE("samples returns a view without copying", "[dataset]") {
  std::vector<double> values{1, 2, 3, 4, 5, 6};
  CHECK(samples(values, 2) == Matrix<double>{{1, 3, 5}, {2, 4, 6}});
  CHECK(samples(std::span<const double>(values), 3).data() == values.data());
  CHECK_THROWS_ERROR("6 values", samples(values, 4));
}

TEST_CASE("Counts and seeds are range-checked", "[dataset]") {
  CHECK_THROWS_ERROR("out of range", Count(std::size_t{0} - 1));
  CHECK_THROWS_ERROR("seed is -1", Seed(-1));
}

TEST_CASE("A split is seeded and stratified", "[dataset]") {
  std::vector<int> labels(200, 0);
  std::fill_n(labels.begin(), 20, 1);
  labels.back() = 2;
  const Dataset<float> data{Eigen::RowVectorXf::LinSpaced(200, 1, 200), one_hot<float>(labels, 3)};
  const auto parts = split(data, 0.25, 5);
  CHECK(parts.validation.targets.rowwise().sum() == Vector<float>{{45, 5, 0}});
  CHECK(parts.train.inputs.sum() + parts.validation.inputs.sum() == data.inputs.sum());
  CHECK(parts.validation.inputs.leftCols(5).maxCoeff() <= 20);
  CHECK(split(data, 0.25, 5).train.inputs == parts.train.inputs);
  CHECK(split(data, 0.25, 6).train.inputs != parts.train.inputs);
  CHECK(split(data.inputs, data.inputs).validation.inputs.cols() == 40);
  CHECK_THROWS_ERROR("fraction is 0.001, which selects none", split(data, 0.001));
  CHECK_THROWS_ERROR("fraction is 1", split(data, 1));
}
