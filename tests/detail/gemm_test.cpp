// The GEMM against Eigen's, with NaN in all the padding.
#include <algorithm>

#include "ffwd/kernels/gemm/gemm.hpp"
#include "support/support.hpp"

namespace {

// Holds `matrix` as the kernels would, stored by rows or by columns.
template <class S>
struct Operand {
  detail::Buffer<S> memory;
  detail::StridedView<S> view;

  Operand(const Matrix<S>& matrix, bool by_columns) {
    const Index stride = detail::get_padded_stride<S>(by_columns ? matrix.rows() : matrix.cols());
    memory.reserve(stride * (by_columns ? matrix.cols() : matrix.rows()));
    std::fill_n(memory.data(), memory.size() + detail::cache_line_elements<S>, test::nan<S>);
    view = by_columns ? detail::StridedView<S>(memory.data(), 1, stride)
                      : detail::StridedView<S>(memory.data(), stride);
    for (Index i = 0; i < matrix.rows(); ++i) {
      for (Index j = 0; j < matrix.cols(); ++j)
        memory.data()[view.at(i, j) - view.data] = matrix(i, j);
    }
  }
};

}  // namespace

TEMPLATE_TEST_CASE("Products match Eigen's and do not depend on the task count", "[gemm]", float,
                   double) {
  using S = TestType;
  const test::IsaGuard cap(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  const detail::Isa isa = detail::choose_isa();
  const Index sizes[] = {1, 1, 2, 3, 5, 8, 13, 16, 33, 64, 70, 129, 256, 300, 800, 2100, 4500};
  detail::Random random(3);
  for (int trial = 0; trial < 120;) {
    const Index rows = sizes[random.draw_index(std::size(sizes))];
    const Index cols = sizes[random.draw_index(std::size(sizes))];
    const Index k = sizes[random.draw_index(std::size(sizes))];
    if (rows * cols * k > 4'000'000 || rows * cols + (rows + cols) * k > 150'000) continue;
    const int kind =
        ++trial % 3;  // as in the forward pass, the input gradient and the weight gradient
    const Matrix<S> a = test::make_random_matrix<S>(rows, k, 1, trial % 2 == 0 ? 1 : 0.1);
    const Matrix<S> b = test::make_random_matrix<S>(k, cols, 2);
    const Matrix<S> bias = test::make_random_matrix<S>(1, cols, 3, kind == 0 ? 1 : 0);
    const Operand<S> left(a, kind == 2);
    const Operand<S> right(b, kind == 1);
    const Operand<S> start(bias, false);
    CAPTURE(rows, cols, k, kind, trial);

    const auto multiply = [&](Index count) {
      Matrix<S> c = Matrix<S>::Constant(rows, cols, test::nan<S>);
      using enum detail::OperandLayout;
      const detail::Gemm<S> gemm(
          isa,
          {rows, cols, k, kind == 2 ? ColumnMajor : RowMajor, kind == 1 ? ColumnMajor : RowMajor},
          {count});
      const detail::Buffer<S> memory(gemm.scratch_size());
      detail::ThreadScratch<S> scratch;
      scratch.memory = memory.data();
      for (Index task = 0; task < gemm.task_count(); ++task) {
        gemm.run({left.view,
                  right.view,
                  {kind == 0 ? start.view.data : nullptr, 0},
                  {nullptr, rows, cols, 0},
                  k},
                 task, scratch, [&](const detail::Block<S>& block, Index row, Index col) {
                   c.block(row, col, block.rows, block.cols) =
                       detail::make_const_view(block).transpose();
                 });
      }
      return c;
    };
    const Matrix<S> whole = multiply(1);
    CHECK(test::compute_max_relative_error(whole, Matrix<S>(a * b + bias.replicate(rows, 1))) <
          test::tolerance<S>);
    CHECK((multiply(2 + trial % 5) == whole));
  }
}

TEST_CASE("A weight gradient whose transposed operand is copied in several parts is right",
          "[gemm]") {
  constexpr Index rows = 800;
  constexpr Index cols = 128;
  constexpr Index k = 1400;
  const Matrix<float> a = test::make_random_matrix<float>(rows, k, 1);
  const Matrix<float> b = test::make_random_matrix<float>(k, cols, 2);
  const Operand<float> left(a, true);
  const Operand<float> right(b, false);
  Matrix<float> c(rows, cols);
  detail::Buffer<float> scratch;
  detail::multiply_matrices<float>(
      detail::choose_isa(), {left.view, right.view, {}, {nullptr, rows, cols, 0}, k}, scratch,
      [&](const detail::Block<float>& block, Index row, Index col) {
        c.block(row, col, block.rows, block.cols) = detail::make_const_view(block).transpose();
      });
  // Freivalds' check, which is quicker than the whole product.
  const Matrix<float> v = test::make_random_matrix<float>(cols, 1, 3);
  CHECK(test::compute_max_relative_error(Matrix<float>(c * v), Matrix<float>(a * (b * v))) <
        test::tolerance<float>);
}
