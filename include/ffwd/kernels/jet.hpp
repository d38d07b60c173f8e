// Forward-mode differentiation with respect to the inputs, and its adjoint.
//
// A jet has several components of one layout. Component 0 is the primal value, the next ones are
// its derivatives along some directions, and the last ones are weighted sums of its second
// derivatives along pairs of those directions. All but component 0 are called tangents. A linear op
// treats every component alike. For any other function f, this file has the chain rule in terms of
// f's expansion:
//
//   jvp(y, u)           y  = f'[u]            vjp(y, g)           y  = gᵀ f'[·]
//   jvp(y, w, u, v)     y += w f''[u, v]      vjp(y, w, g, u)     y += w gᵀ f''[u, ·]
//                                             vjp(y, w, g, u, v)  y += w gᵀ f'''[u, v, ·]
#pragma once

#include <span>

#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

// One term of a second-order component: `weight` times the derivative along components p and q.
struct SecondOrderTerm {
  Index component, p, q;
  double weight;
};

// Primal runs first, and PrimalAdjoint last. Without second-order terms, the other two may run in
// either order.
enum class Sweep : unsigned char { Primal, Tangent, TangentAdjoint, PrimalAdjoint };

// Each points into component 0.
template <class S>
struct JetPointers {
  const S* input;
  const S* grad_primal;    // the gradient of f's result
  const S* grad_tangents;  // the same for the other components
  S* result;               // the tangents of f's result, or the gradient of its input

  JetPointers operator+(Index i) const {
    return {input + i, grad_primal + i, grad_tangents + i, result + i};
  }
};

struct JetLayout {
  Index count = 1;
  std::span<const SecondOrderTerm> terms{};
  Index stride = 0;  // between components

  template <class Expansion, class S>
  FFWD_INLINE void apply_chain_rule(Sweep sweep, const Expansion& f,
                                    const JetPointers<S>& pointers) const {
    const auto z = [&](Index c) { return pointers.input + c * stride; };
    const auto g = [&](Index c) { return pointers.grad_tangents + c * stride; };
    const auto y = [&](Index c) { return pointers.result + c * stride; };
    if (sweep == Sweep::Tangent) {
      for (Index c = 1; c < count; ++c) f.jvp(y(c), z(c));
      for (const auto [c, p, q, w] : terms) f.jvp(y(c), S(w), z(p), z(q));
    } else if (sweep == Sweep::TangentAdjoint) {
      for (Index c = 1; c < count; ++c) f.vjp(y(c), g(c));
      for (const auto [c, p, q, w] : terms) {
        f.vjp(y(p), S(p == q ? 2 * w : w), g(c), z(q));
        if (p != q) f.vjp(y(q), S(w), g(c), z(p));
      }
    } else {
      f.vjp(y(0), pointers.grad_primal);
      for (Index c = 1; c < count; ++c) f.vjp(y(0), S{1}, g(c), z(c));
      for (const auto [c, p, q, w] : terms) f.vjp(y(0), S(w), g(c), z(p), z(q));
    }
  }
};

}  // namespace ffwd::detail
