// Eigen views of a layer's weights and biases.
#pragma once

#include "ffwd/data/matrix.hpp"

namespace ffwd {

/// An `Eigen::Map` whose assignments throw Error on a shape mismatch, where Eigen only asserts.
template <class Map>
  requires std::derived_from<Map, Eigen::EigenBase<Map>>
class View : public Map {
 public:
  /// Wraps `map`. `layout` describes its rows and columns in error messages.
  View(const Map& map, const char* layout) : Map(map), layout_(layout) {}
  /// Refers to the same memory.
  View(const View&) = default;

  /// Copies the elements of `other`.
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): Each element is copied onto itself.
  View& operator=(const View& other) { return *this = static_cast<const Map&>(other); }

  /// Copies the elements of an expression.
  template <class Other>
  View& operator=(const Eigen::EigenBase<Other>& other) {
    Eigen::MatrixBase<Map>::operator=(check_shape(other));
    return *this;
  }
  /// Adds `other` elementwise.
  template <class Other>
  View& operator+=(const Eigen::MatrixBase<Other>& other) {
    Map::operator+=(check_shape(other));
    return *this;
  }
  /// Subtracts `other` elementwise.
  template <class Other>
  View& operator-=(const Eigen::MatrixBase<Other>& other) {
    Map::operator-=(check_shape(other));
    return *this;
  }

 private:
  template <class Other>
  const Other& check_shape(const Eigen::EigenBase<Other>& other) const {
    if (other.rows() != this->rows() || other.cols() != this->cols()) {
      detail::throw_error({"cannot assign ", other.rows(), " x ", other.cols(),
                           " values to a view of ", this->rows(), " x ", this->cols(), "; ",
                           layout_});
    }
    return other.derived();
  }

  const char* layout_;
};

/// A writable view of a matrix whose columns may be padded.
template <std::floating_point S>
using MatrixView = View<Eigen::Map<Matrix<S>, Eigen::Unaligned, Eigen::OuterStride<>>>;
/// A writable view of a vector.
template <std::floating_point S>
using VectorView = View<Eigen::Map<Vector<S>>>;
/// A read-only view of a matrix whose columns may be padded.
template <std::floating_point S>
using ConstMatrixView = Eigen::Map<const Matrix<S>, Eigen::Unaligned, Eigen::OuterStride<>>;
/// A read-only view of a vector.
template <std::floating_point S>
using ConstVectorView = Eigen::Map<const Vector<S>>;

namespace detail {

template <class S>
ConstMatrixView<S> make_const_view(const Block<S>& block) {
  return {block.data, block.cols, block.rows, Eigen::OuterStride<>(block.stride)};
}

template <class S>
MatrixView<S> make_matrix_view(const Block<S>& block,
                               const char* layout = "weights are outputs x inputs") {
  return {{block.data, block.cols, block.rows, Eigen::OuterStride<>(block.stride)}, layout};
}

template <class S>
VectorView<S> make_vector_view(const Block<S>& block) {
  return {{block.data, block.cols}, "biases are one column"};
}

}  // namespace detail
}  // namespace ffwd
