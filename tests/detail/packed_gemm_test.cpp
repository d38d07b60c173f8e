// The GEMMs in fewer bits, against products in double.
#include "support/support.hpp"

namespace {

using detail::LaneFormat;
using LowPrecisionGemm = detail::LowPrecisionGemm<float>;

// Every implementation of a format that this processor runs.
template <LaneFormat Format>
std::vector<const LowPrecisionGemm*> find_gemms() {
  std::vector<const LowPrecisionGemm*> all;
  for (const bool uses_amx : {false, true}) {
    if (uses_amx) allow_amx();
    for (int isa = 0; isa <= static_cast<int>(detail::detect_isa()); ++isa) {
      const LowPrecisionGemm* const gemm = detail::find_packed_gemm<Format>(detail::Isa{isa});
      if (gemm != nullptr && !std::ranges::contains(all, gemm)) all.push_back(gemm);
    }
  }
  if (all.empty()) test::skip("this processor has no instruction for this format");
  return all;
}

// The bits of `variant` say whether a and b are column-major. Variant 4 prepacks b.
Matrix<double> multiply(const LowPrecisionGemm& gemm, const Matrix<float>& a,
                        const Matrix<float>& b, int variant, const Vector<float>& bias = {}) {
  using namespace detail;
  const Index m = a.rows();
  const Index n = b.cols();
  const Index k = a.cols();
  const Matrix<float> a_rows = a.transpose();
  Matrix<float> b_rows = b.transpose();
  const auto padded_bias = Buffer<float>::zeros(round_up(n, 16));
  std::ranges::copy(bias, padded_bias.data());
  const GemmParams<float> p{(variant & 1) != 0 ? StridedView<float>(a.data(), 1, m)
                                               : StridedView<float>(a_rows.data(), k),
                            (variant & 2) != 0 ? StridedView<float>(b.data(), 1, k)
                                               : StridedView<float>(b_rows.data(), n),
                            {bias.size() == 0 ? nullptr : padded_bias.data(), 0},
                            {nullptr, m, n, 0},
                            k};
  const bool is_prepacked = variant == 4;
  const Buffer<float> prepacked(gemm.get_prepacked_size(n, k));
  if (is_prepacked) gemm.prepack(to_block(b_rows), prepacked.data());
  const Buffer<float> memory(gemm.get_scratch_size(m, n, k, is_prepacked));
  std::fill_n(memory.data(), memory.size(), test::nan<float>);
  ThreadScratch<float> scratch;
  scratch.memory = memory.data();
  Matrix<float> result(n, m);
  gemm.multiply(p, is_prepacked ? prepacked.data() : nullptr, {0, m, 0, n}, scratch,
                [&](const Block<float>& c, Index row, Index col) {
                  result.block(col, row, c.cols, c.rows) = make_const_view(c);
                });
  return result.transpose().cast<double>();
}

// Calls check(actual, a, b) for ragged shapes in every layout that the format takes.
template <LaneFormat Format>
void for_each_product(const auto& check) {
  for (const LowPrecisionGemm* gemm : find_gemms<Format>()) {
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      detail::Random random(seed);
      const Index k = seed == 0 ? 1100 : 2 + random.draw_index(140);
      const Matrix<float> a =
          test::make_random_matrix<float>(2 + random.draw_index(seed % 2 == 1 ? 5 : 140), k, seed);
      const Matrix<float> b =
          test::make_random_matrix<float>(k, seed == 1 ? 530 : 2 + random.draw_index(90), ~seed);
      const Vector<float> bias = test::make_random_matrix<float>(b.cols(), 1);
      CAPTURE(seed, k, a.rows(), b.cols());
      const int variant = Format == LaneFormat::Int8 ? 4 : static_cast<int>(seed % 5);
      check(multiply(*gemm, a, b, variant, bias).rowwise() - bias.transpose().cast<double>(), a, b);
    }
  }
}

double round_to_bfloat16(float x) {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

double compute_product_error(const Matrix<double>& actual, const Matrix<float>& a,
                             const Matrix<float>& b) {
  const Matrix<double> expected = a.cast<double>() * b.cast<double>();
  return (actual - expected).norm() / expected.norm();
}

}  // namespace

TEST_CASE("A bfloat16 product is that of the rounded operands", "[bfloat16]") {
  for_each_product<LaneFormat::Bfloat16>(
      [](const Matrix<double>& actual, const Matrix<float>& a, const Matrix<float>& b) {
        const Matrix<double> expected = Matrix<double>(a.unaryExpr(&round_to_bfloat16)) *
                                        Matrix<double>(b.unaryExpr(&round_to_bfloat16));
        CHECK(test::compute_max_relative_error(actual, expected) < 1e-5);
      });
}

TEST_CASE("An int8 product has the error of 8-bit operands", "[int8]") {
  for_each_product<LaneFormat::Int8>(
      [](const Matrix<double>& actual, const Matrix<float>& a, const Matrix<float>& b) {
        CHECK(compute_product_error(actual, a, b) < 0.012);
      });
}

TEST_CASE("An int16 product has the error of 16-bit operands", "[int16]") {
  for_each_product<LaneFormat::Int16>(
      [](const Matrix<double>& actual, const Matrix<float>& a, const Matrix<float>& b) {
        CHECK(compute_product_error(actual, a, b) < 1e-5 * (4 + std::sqrt(a.cols())));
      });
}

TEST_CASE("An int8 product keeps its accuracy on pruned weights", "[int8]") {
  const Matrix<float> a = test::make_random_matrix<float>(20, 600, 1);
  Matrix<float> b = test::make_random_matrix<float>(600, 40, 2);
  const float pruned_factor = GENERATE(0.0F, 1e-4F);
  b.topRightCorner(598, 5) *= pruned_factor;
  if (pruned_factor == 0) b.topLeftCorner(500, 30).setZero();
  for (const LowPrecisionGemm* gemm : find_gemms<LaneFormat::Int8>())
    CHECK(compute_product_error(multiply(*gemm, a, b, 4), a, b) < 0.015);
}

TEST_CASE("The largest bytes do not saturate", "[int8]") {
  Matrix<float> x = Matrix<float>::Ones(4096, 8);
  x.rightCols(4) *= -1;
  for (const LowPrecisionGemm* gemm : find_gemms<LaneFormat::Int8>())
    CHECK(compute_product_error(multiply(*gemm, x.transpose(), x, 4), x.transpose(), x) < 0.005);
}

TEST_CASE("An int16 sum does not overflow on parallel vectors of any length or magnitude",
          "[int16]") {
  const Index k = GENERATE(2, 3, 1000, 70'000);
  const float magnitude = GENERATE(1e-30F, 1e-17F, 1.0F, 1e17F, 1e30F);
  Matrix<float> x = Matrix<float>::Ones(k, 4);
  x.col(1) *= -1;
  x.col(2) = test::make_random_matrix<float>(k, 1);
  x.col(3).tail(k - 2).setZero();
  const Matrix<float> a = x.transpose() * magnitude;
  for (const LowPrecisionGemm* gemm : find_gemms<LaneFormat::Int16>()) {
    for (const int variant : {0, 3, 4}) {
      CAPTURE(k, magnitude, variant);
      CHECK(compute_product_error(multiply(*gemm, a, x, variant), a, x) < 0.02);
    }
  }
}

TEST_CASE(
    "An int16 product keeps its error bound on zero rows and on features of very different scales",
    "[int16]") {
  constexpr Index k = 200;
  Matrix<float> a = test::make_random_matrix<float>(20, k, 1);
  Matrix<float> b = test::make_random_matrix<float>(k, 40, 2);
  const bool weights_compensate = GENERATE(false, true);
  for (Index i = 0; i < k; i += 3) {
    a.col(i) *= 1e6F;
    if (weights_compensate) b.row(i) /= 1e6F;
  }
  a.row(4).setZero();
  b.row(7).setZero();
  b.col(9).setZero();
  // The bound of docs/precision.md: 2⁻¹⁵ √k times the norms of the equalized row and column.
  const Vector<double> scales = b.cwiseAbs().rowwise().maxCoeff().cast<double>().cwiseMax(1e-300);
  const Matrix<double> bound =
      std::sqrt(k) * 0x1p-15 * (a.cast<double>() * scales.asDiagonal()).rowwise().norm() *
      (scales.cwiseInverse().asDiagonal() * b.cast<double>()).colwise().norm();
  for (const LowPrecisionGemm* gemm : find_gemms<LaneFormat::Int16>()) {
    for (int variant = 0; variant <= 4; ++variant) {
      const Matrix<double> actual = multiply(*gemm, a, b, variant);
      CHECK(((actual - a.cast<double>() * b.cast<double>()).array().abs() <= bound.array()).all());
      CHECK(compute_product_error(actual, a, b) < 3e-4);
    }
  }
}

TEST_CASE("A non-finite value makes its row of an int16 product NaN", "[int16]") {
  Matrix<float> a = test::make_random_matrix<float>(9, 70, 1);
  a(3, 69) = test::nan<float>;
  a(5, 0) = std::numeric_limits<float>::infinity();
  for (const LowPrecisionGemm* gemm : find_gemms<LaneFormat::Int16>()) {
    for (int variant = 0; variant <= 4; ++variant) {
      const Matrix<double> actual =
          multiply(*gemm, a, test::make_random_matrix<float>(70, 20, 2), variant);
      CHECK((actual.row(3).array().isNaN().all() && actual.row(5).array().isNaN().all()));
      CHECK(actual.array().isNaN().count() == 40);
    }
  }
}
