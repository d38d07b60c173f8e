// A textbook implementation of backpropagation, and the file to read first: the four equations of
// chapter 2 of Nielsen's Neural Networks and Deep Learning, in plain Eigen, for one sample.
//
// It is independent of the engine, so the tests can check the engine against it. An activation or a
// cost is any type with `value` and `derivative` for `double`.
#pragma once

#include <Eigen/Core>
#include <vector>

/// A textbook implementation of backpropagation, independent of the engine.
namespace ffwd::reference {

using Matrix = Eigen::MatrixXd;  ///< A matrix of `double`.
using Vector = Eigen::VectorXd;  ///< A vector of `double`.

/// A layer's weights and biases, or the gradient of the cost with respect to them.
struct Layer {
  Matrix weights;  ///< Outputs × inputs.
  Vector biases;   ///< One per output.
};

/// An activation with `derivative(z, a)`, or a cost with `derivative(a, y)`.
template <class F>
concept Differentiable = requires(const F f, double x) { static_cast<double>(f.derivative(x, x)); };

/// The values that the forward pass saves for the backward pass.
struct Trace {
  std::vector<Vector> z;  ///< `z[l]` is the pre-activation of layer l.
  std::vector<Vector> a;  ///< `a[0]` is the input, and `a[l + 1]` the output of layer l.
};

/// The forward pass on the input `x`. `f[l]` is the activation of layer l.
template <Differentiable Activation>
Trace feedforward(const std::vector<Layer>& layers, const std::vector<Activation>& f,
                  const Vector& x) {
  Trace trace{{}, {x}};
  auto& [z, a] = trace;
  for (std::size_t l = 0; l < layers.size(); ++l) {
    // z = W a + b
    z.emplace_back(layers[l].weights * a[l] + layers[l].biases);
    // a' = f(z)
    a.emplace_back(z[l].unaryExpr([&](double zj) { return f[l].value(zj); }));
  }
  return trace;
}

/// The gradient of the cost of one sample, whose input is `x` and whose target is `y`.
template <Differentiable Activation, Differentiable Cost>
std::vector<Layer> backprop(const std::vector<Layer>& layers, const std::vector<Activation>& f,
                            const Cost& cost, const Vector& x, const Vector& y) {
  const Trace trace = feedforward(layers, f, x);
  const auto& [z, a] = trace;
  std::vector<Layer> gradient(layers.size());

  // ∇C: the gradient of the cost with respect to the outputs.
  Vector grad_output =
      a.back().binaryExpr(y, [&](double aj, double yj) { return cost.derivative(aj, yj); });

  for (std::size_t l = layers.size(); l-- > 0;) {
    const Vector derivative =
        z[l].binaryExpr(a[l + 1], [&](double zj, double aj) { return f[l].derivative(zj, aj); });
    // δ = ∇C ⊙ f'(z) in the last layer (BP1), and δ = (Wᵀ δ') ⊙ f'(z) in the others (BP2)
    const Vector delta = grad_output.cwiseProduct(derivative);
    // ∂C/∂b = δ (BP3)
    gradient[l].biases = delta;
    // ∂C/∂W = δ aᵀ (BP4)
    gradient[l].weights = delta * a[l].transpose();
    // Wᵀ δ: the gradient with respect to the outputs of the previous layer.
    grad_output = layers[l].weights.transpose() * delta;
  }
  return gradient;
}

}  // namespace ffwd::reference
