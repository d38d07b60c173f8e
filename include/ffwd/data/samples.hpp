// The parameter type through which every function accepts its inputs.
#pragma once

#include <memory>

#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/data/sparse.hpp"
#include "ffwd/data/strides.hpp"

namespace ffwd {

/// The values of one sample, in a `std::vector`, `std::array`, `std::span` or C array.
template <class T>
concept OneSample = Contiguous<T> && !AnyExpression<T>;

/// A container of OneSample elements.
template <class T>
concept SampleList = !AnyExpression<T> && requires(const T& list) {
  requires Contiguous<std::remove_cvref_t<decltype(*std::begin(list))>>;
  std::size(list);
};

/// Any type that is accepted as inputs.
template <class T>
concept SampleData = AnyExpression<T> || SparseExpression<T> || OneSample<T> || SampleList<T>;

/// A parameter type to which any SampleData converts implicitly. It refers to a matrix, map, block
/// or transpose of S without copying, and evaluates anything else into a copy. Sparse inputs stay
/// sparse.
template <std::floating_point S>
class Samples {
 public:
  /// Refers to `x`, which must outlive this object, or copies it.
  template <SampleData T>
  Samples(const T& x) {
    detail::require_uniform_eigen_alignment();
    if constexpr (OneSample<T>) {
      bind_dense(samples(x, detail::max_index(1, std::ssize(x))));
    } else if constexpr (SampleList<T>) {
      copy_list(x);
    } else if constexpr (SparseExpression<T>) {
      bind_sparse(x);
    } else {
      bind_dense(x);
    }
  }

  /// Refers to `x`, whose values are in memory.
  template <SampleData T>
    requires Expression<T, S> && detail::HasColumns<T>
  Samples(const T& x) : view_(detail::view_columns(x.derived())) {
    detail::require_uniform_eigen_alignment();
  }

  /// The number of values in each sample.
  Index features() const { return view_.cols; }
  /// The number of samples.
  Index count() const { return view_.rows; }

  /// @cond INTERNAL
  Samples(const detail::SampleView<S>& samples) : view_(samples) {}
  Samples(const Samples&) = delete;
  Samples& operator=(const Samples&) = delete;
  const detail::SampleView<S>& view() const { return view_; }
  /// @endcond

 private:
  template <class T>
  void bind_dense(const T& x) {
    if constexpr (Expression<T, S> && detail::HasColumns<T>) {
      view_ = detail::view_columns(x.derived());
    } else {
      const detail::FpTrapGuard<S> fp_trap_guard;  // A double may be too large for a float.
      view_ = detail::view_columns(make_copy() = x.derived().matrix().template cast<S>());
    }
  }

  template <class T>
  void bind_sparse(const T& x) {
    if constexpr (SparseColumns<T, S>) {
      view_ = sparse_.view_columns(x);
    } else {
      if (!std::in_range<int>(detail::max_index(x.rows(), x.cols())))
        detail::throw_error({"a sparse matrix of ", x.rows(), " x ", x.cols(),
                             " is too large; expected at most ", INT32_MAX, " rows and columns"});
      const detail::FpTrapGuard<S> fp_trap_guard;
      const auto copy = std::make_shared<const detail::SparseMatrix<S>>(x.template cast<S>());
      view_ = sparse_.view_columns(*copy);
      copy_ = copy;
    }
  }

  template <class T>
  void copy_list(const T& list) {
    const detail::FpTrapGuard<S> fp_trap_guard;
    Matrix<S>& copy = make_copy();
    copy.resize(std::size(list) == 0 ? 0 : std::ssize(*std::begin(list)), std::ssize(list));
    Index col = 0;
    for (const auto& sample : list) {
      if (std::ssize(sample) != copy.rows())
        detail::throw_error({"sample ", col, " has ", std::ssize(sample),
                             " values but sample 0 has ", copy.rows()});
      for (Index row = 0; row < copy.rows(); ++row)
        copy(row, col) = static_cast<S>(std::begin(sample)[row]);
      ++col;
    }
    view_ = detail::view_columns(copy);
  }

  Matrix<S>& make_copy() {
    const auto copy = std::make_shared<Matrix<S>>();
    copy_ = copy;
    return *copy;
  }

  std::shared_ptr<const void>
      copy_;  // a dense or a sparse matrix, unless the view is of the caller's memory
  detail::SparseView<S> sparse_;
  detail::SampleView<S> view_;
};

}  // namespace ffwd
