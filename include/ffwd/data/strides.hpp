// Finds the address and strides of an Eigen expression.
//
// Eigen's DirectAccessBit is not sufficient. In Eigen 3.4 an indexed view has the bit but no
// data(), and a reshaped view reports a wrong outer stride if its elements are not contiguous. So
// strides are used only for the types that are listed here.
#pragma once

#include "ffwd/data/matrix.hpp"

namespace ffwd::detail {

// The Eigen type that T is, or derives from.
template <class T>
using EigenType = std::remove_cvref_t<decltype(std::declval<const T&>().derived())>;

template <class T>
inline constexpr bool has_valid_strides = std::is_base_of_v<Eigen::PlainObjectBase<T>, T>;

template <class T>
concept ReportsStrides =
    (T::Flags & Eigen::DirectAccessBit) != 0 && has_valid_strides<EigenType<T>>;

template <class X, int Options, class Stride>
inline constexpr bool has_valid_strides<Eigen::Map<X, Options, Stride>> = true;
template <class X, int Options, class Stride>
inline constexpr bool has_valid_strides<Eigen::Ref<X, Options, Stride>> = true;
template <class X, int Rows, int Cols, bool Panel>
inline constexpr bool has_valid_strides<Eigen::Block<X, Rows, Cols, Panel>> = ReportsStrides<X>;
template <class X>
inline constexpr bool has_valid_strides<Eigen::Transpose<X>> = ReportsStrides<X>;
template <class X>
inline constexpr bool has_valid_strides<Eigen::ArrayWrapper<X>> = ReportsStrides<X>;
template <class X>
inline constexpr bool has_valid_strides<Eigen::MatrixWrapper<X>> = ReportsStrides<X>;
template <class X, int Which>
inline constexpr bool has_valid_strides<Eigen::Diagonal<X, Which>> = ReportsStrides<X>;
template <class X, int Rows, int Cols, int Order>
inline constexpr bool has_valid_strides<Eigen::Reshaped<X, Rows, Cols, Order>> =
    ReportsStrides<X> && X::InnerStrideAtCompileTime == 1;

template <class S>
SampleView<S> make_sample_view(const S* data, Index rows, Index cols, Index row_stride,
                               Index col_stride) {
  // GCC would load two fields of an Eigen block at once, which stalls if they were just stored.
  return {{force_to_register(data), col_stride, rows == 1 ? 1 : row_stride},
          force_to_register(cols),
          force_to_register(rows)};
}

// A view of the columns of `x`, without a copy.
template <ReportsStrides T>
FFWD_INLINE auto view_columns(const T& x) {
  return make_sample_view(x.data(), x.rows(), x.cols(), x.rowStride(), x.colStride());
}

template <ReportsStrides X, int Rows, int Cols, int Order,
          class T = Eigen::Reshaped<X, Rows, Cols, Order>>
  requires((T::Flags & Eigen::DirectAccessBit) != 0 && !ReportsStrides<T>)
auto view_columns(const Eigen::Reshaped<X, Rows, Cols, Order>& x) {
  const Index stride = x.innerStride();
  return make_sample_view(x.data(), x.rows(), x.cols(), T::IsRowMajor ? stride * x.cols() : stride,
                          T::IsRowMajor ? stride : stride * x.rows());
}

// An indexed view has the bit if both its indices are arithmetic sequences.
template <ReportsStrides X, class Rows, class Cols>
  requires((Eigen::IndexedView<X, Rows, Cols>::Flags & Eigen::DirectAccessBit) != 0)
auto view_columns(const Eigen::IndexedView<X, Rows, Cols>& x) {
  const auto& nested = x.nestedExpression();
  const auto offset = [&](Index row, Index col) -> Index {
    if (row >= x.rows() || col >= x.cols()) return 0;
    return x.rowIndices()[row] * nested.rowStride() + x.colIndices()[col] * nested.colStride();
  };
  const Index first = offset(0, 0);
  return make_sample_view(nested.data() + first, x.rows(), x.cols(), offset(1, 0) - first,
                          offset(0, 1) - first);
}

// An expression that view_columns() can view without a copy.
template <class T>
concept HasColumns = AnyExpression<T> && requires(const T& x) { view_columns(x.derived()); };

}  // namespace ffwd::detail
