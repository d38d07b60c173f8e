#pragma once

#include <Eigen/Householder>

#include "ffwd/optimizers/soap.hpp"

namespace ffwd {
namespace detail {

// The outputs' side of a layer, on the left of G, or the inputs' on its right.
template <class S>
struct SoapSide {
  const LayerStep<S>& layer;
  bool is_left;

  MatrixView<S> sum() const { return layer.state(is_left ? 2 : 4); }
  MatrixView<S> basis() const { return layer.state(is_left ? 3 : 5); }
  MatrixView<S> scratch(Index i) const { return layer.scratch((is_left ? 1 : 3) + i); }
  bool is_rotated() const { return basis().size() > 0; }

  void add_gradient() const {
    if (!is_rotated()) return;
    const MatrixView<S> g = layer.gradient();
    is_left ? layer.multiply(scratch(0), g, g.transpose())
            : layer.multiply(scratch(0), g.transpose(), g);
    // A gradient whose statistics would overflow is skipped, as it is in Adam.
    constexpr S max_trace = (std::numeric_limits<S>::max)() / 64;
    const S trace = scratch(0).trace();
    if (detail::is_finite(trace) && trace < max_trace) sum() = S(0.92) * sum() + scratch(0);
  }

  // Transforms `from` into the basis of q's columns or, if `is_inverse`, out of it.
  void rotate(const MatrixView<S>& to, const MatrixView<S>& from, const MatrixView<S>& q,
              bool is_inverse = false) const {
    if (is_left)
      return is_inverse ? layer.multiply(to, q, from) : layer.multiply(to, q.transpose(), from);
    is_inverse ? layer.multiply(to, from, q.transpose()) : layer.multiply(to, from, q);
  }

  // One step of power iteration toward the eigenvectors of sum().
  void update_basis() const {
    MatrixView<S> power_iterate = scratch(0);
    MatrixView<S> new_basis = scratch(1);
    const S trace = sum().trace();
    if (!(trace > (std::numeric_limits<S>::min)())) return;
    layer.multiply(power_iterate, sum(), basis());
    power_iterate /= trace;  // Small gradients would otherwise underflow in the squares below.
    sort_by_norm(power_iterate, new_basis.col(0));
    orthonormalize(power_iterate, new_basis, layer.scratch(0).data());

    // Adam's averages move to the new basis. Squares of independent values mix by the squares of
    // the cosines between the two bases.
    MatrixView<S> cosines = power_iterate;
    layer.multiply(cosines, basis().transpose(), new_basis);
    for (const Index average : {0, 1}) {
      if (average == 1) cosines = cosines.cwiseAbs2();
      rotate(layer.scratch(0), layer.state(average), cosines);
      layer.state(average) = layer.scratch(0);
    }
    basis() = new_basis;
  }

  // The longest column comes first, since QR keeps the first one's direction.
  static void sort_by_norm(MatrixView<S>& columns, auto norms) {
    norms = columns.colwise().squaredNorm().transpose();
    for (Index i = 0, max_index = 0; i < columns.cols(); ++i) {
      norms.tail(columns.cols() - i).maxCoeff(&max_index);
      columns.col(i).swap(columns.col(i + max_index));
      std::swap(norms[i], norms[i + max_index]);
    }
  }

  // The Q of a = Q R, from Eigen's reflections. Its HouseholderQR would allocate.
  static void orthonormalize(MatrixView<S>& a, MatrixView<S>& q, S* workspace) {
    const Index n = a.cols();
    for (Index k = 0; k < n; ++k) {
      S tau;
      S beta;
      a.col(k).tail(n - k).makeHouseholderInPlace(tau, beta);
      a(k, k) = tau;  // R is not needed.
      a.bottomRightCorner(n - k, n - k - 1)
          .applyHouseholderOnTheLeft(a.col(k).tail(n - k - 1), tau, workspace);
    }
    q.setIdentity();
    for (Index k = n - 1; k >= 0; --k)
      q.bottomRightCorner(n - k, n - k)
          .applyHouseholderOnTheLeft(a.col(k).tail(n - k - 1), a(k, k), workspace);
  }
};

}  // namespace detail

template <std::floating_point S>
void Soap::direct(const LayerStep<S>& layer) const {
  const detail::SoapSide<S> sides[] = {{layer, true}, {layer, false}};
  const Index step = layer.step();
  for (const detail::SoapSide<S>& side : sides) {
    if (step == 1) side.basis().setIdentity();
    if (step % 4 == 1) side.add_gradient();
  }

  // Each product goes from one of the two matrices to the other.
  MatrixView<S> matrices[] = {layer.gradient(), layer.scratch(0)};
  int current = 0;
  const auto rotate_both = [&](bool is_inverse) {
    for (const detail::SoapSide<S>& side : sides) {
      if (!side.is_rotated()) continue;
      side.rotate(matrices[current ^ 1], matrices[current], side.basis(), is_inverse);
      current ^= 1;
    }
  };
  rotate_both(false);
  layer.follow(Adam{rate, beta1, beta2, epsilon}, matrices[current], matrices[current ^ 1]);
  current ^= 1;
  rotate_both(true);
  // The products come in pairs, so Adam's step leaves the direction in the scratch matrix.
  matrices[0] = matrices[1] + static_cast<S>(weight_decay) * layer.parameters();

  // The bases change fastest at first.
  const Index interval = step / 2 < refresh ? (refresh - 1) / 8 + 1 : refresh;
  for (const detail::SoapSide<S>& side : sides) {
    if (side.is_rotated() && (step == 1 || step % interval == 0)) side.update_basis();
  }
}

}  // namespace ffwd
