// The matrix types, and a matrix view of contiguous memory. One sample is one column.
#pragma once

#include <Eigen/Core>
#include <concepts>
#include <iterator>
#include <type_traits>

#include "ffwd/core/count.hpp"
#include "ffwd/core/system/huge_pages.hpp"
#include "ffwd/data/sample_view.hpp"

namespace ffwd {

/// A dynamic-size, column-major matrix. Each column of a data matrix is one sample.
template <std::floating_point S>
using Matrix = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic>;

/// A dynamic-size column vector.
template <std::floating_point S>
using Vector = Eigen::Matrix<S, Eigen::Dynamic, 1>;

/// Any dense Eigen matrix, array or expression.
template <class T>
concept AnyExpression = requires(const T& x) { x.derived().matrix(); };

/// A dense Eigen expression whose scalar type is S.
template <class T, class S>
concept Expression = AnyExpression<T> && std::same_as<typename T::Scalar, S>;

/// Contiguous floating-point values: a `std::vector`, `std::array`, `std::span` or C array.
template <class T>
concept Contiguous = requires(T& values) {
  requires std::floating_point<std::remove_cvref_t<decltype(*std::data(values))>>;
  std::size(values);
};

/// Returns a `features` × samples view of `values`, which stores the samples consecutively. Throws
/// Error unless `features` divides the size of `values`.
template <Contiguous Values>
auto samples(Values&& values, Count features) {
  static_assert(std::is_lvalue_reference_v<Values> || std::ranges::enable_borrowed_range<Values>,
                "a view of a temporary container would dangle; give the container a name");
  using T = std::remove_cvref_t<Values>;
  if constexpr (AnyExpression<T>) {
    static_assert(T::IsVectorAtCompileTime && T::InnerStrideAtCompileTime == 1,
                  "an Eigen matrix needs no samples(): pass it as it is, or its .transpose() if "
                  "its rows are the samples");
  }
  const auto size = static_cast<Index>(std::size(values));
  if (size % detail::check_count(1, features, "features") != 0) {
    detail::throw_error(
        {size, " values do not divide into samples of ", Index{features}, " features"});
  }
  using Element = std::remove_reference_t<decltype(*std::data(values))>;
  using Plain = Matrix<std::remove_const_t<Element>>;
  return Eigen::Map<std::conditional_t<std::is_const_v<Element>, const Plain, Plain>>(
      std::data(values), features, size / features);
}

namespace detail {

// Eigen's heap objects are allocated differently in source files of different -march, and the
// linker mixes their inline functions, which corrupts the heap. Each file that exchanges Eigen
// objects with ffwd defines the symbol below in a COMDAT group that is named after its alignment,
// so a program whose files disagree fails to link.
FFWD_INLINE void require_uniform_eigen_alignment() {
#if defined(__ELF__)
#define FFWD_SYMBOL \
  "ffwd_error_source_files_differ_in_march__define_EIGEN_MAX_ALIGN_BYTES_as_64_in_all"
  asm(".ifndef .Lffwd_alignment_%c0\n"
      ".pushsection .rodata.ffwd_alignment,\"aG\",%%progbits,ffwd_alignment_%c0,comdat\n"
      ".globl " FFWD_SYMBOL "\n.hidden " FFWD_SYMBOL
      "\n"
      ".Lffwd_alignment_%c0:\n" FFWD_SYMBOL
      ":\n"
      ".byte 0\n.popsection\n.endif"
      :
      : "i"(EIGEN_DEFAULT_ALIGN_BYTES));
#undef FFWD_SYMBOL
#endif
}

// Excludes a parameter from template argument deduction, so that it converts implicitly.
template <class T>
using NonDeduced = std::type_identity_t<T>;

// An uninitialized matrix, on huge pages if the system has them.
template <class S>
Matrix<S> allocate_large_matrix(Index rows, Index cols) {
  require_uniform_eigen_alignment();
  Matrix<S> matrix(rows, cols);
  prefer_huge_pages(matrix.data(), sizeof(S) * static_cast<std::size_t>(matrix.size()));
  return matrix;
}

// The kernels' view of `matrix`: row-major, with one row per sample.
template <class Plain>
Block<typename Plain::Scalar> to_block(Plain& matrix) {
  return {matrix.data(), matrix.cols(), matrix.rows(), matrix.rows()};
}

}  // namespace detail
}  // namespace ffwd
