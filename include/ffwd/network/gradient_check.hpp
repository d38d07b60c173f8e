// Tests a network's gradients against central differences.
#pragma once

#include <cmath>
#include <limits>

#include "ffwd/core/random.hpp"
#include "ffwd/network/derivatives.hpp"

namespace ffwd {
namespace detail {

// The cost is a fixed random linear function of the outputs.
template <class S>
class GradientChecker {
 public:
  static constexpr double tolerance = sizeof(S) == 4 ? 5e-2 : 1e-4;

  GradientChecker(const Network<S>& net, const SampleView<S>& inputs)
      : net_(net),
        inputs_(inputs.cols, inputs.rows),
        weights_(draw(net.output_size(), inputs.rows)) {
    copy_rows(model().isa, inputs, to_block(inputs_));
  }

  // The tensors go from last to first, so the first mismatch is the nearest to its cause.
  double check_all() {
    const Gradient<S> result =
        gradient(net_, inputs_, [&](const auto& outputs, auto& grad_outputs) {
          grad_outputs = weights_;
          rounding_error_bound_ =
              4 * static_cast<double>(std::numeric_limits<S>::epsilon() * outputs.norm());
          return 0.0;
        });
    double max_error = 0;
    bool has_tables = false;
    const List<ParameterInfo>& tensors = model().layout().tensors;
    for (Index i = tensors.count() - 1; i >= 0; --i) {
      has_tables |= tensors[i].is_table;
      if (!tensors[i].is_trained()) continue;
      const double error = check("the tensor '" + tensors[i].name + "'", tensors[i].layer,
                                 model().parameters[i], Access::values(result)[i]);
      max_error = std::fmax(max_error, error);
    }
    // An index that is computed from the inputs would not stay whole.
    if (has_tables && model().graph->index_inputs().empty()) return max_error;
    Matrix<S> grad_inputs = result.inputs();
    return std::fmax(max_error, check("the inputs", -1, to_block(inputs_), to_block(grad_inputs)));
  }

 private:
  const Model<S>& model() const { return Access::model(net_); }

  Matrix<S> draw(Index rows, Index cols) {
    Matrix<S> values(rows, cols);
    for (S& value : values.reshaped()) value = static_cast<S>(2 * random_.uniform() - 1);
    return values;
  }

  // Takes the best of several step lengths, since a long step may cross the kink of a Relu.
  double check(const std::string& what, Index layer, const Block<S>& block,
               const Block<S>& gradient) {
    constexpr Index direction_count = 4;
    MatrixView<S> values = make_matrix_view(block);
    const Matrix<S> original = values;
    const Matrix<S> scales = original.cwiseAbs().cwiseMax(S{0.125});
    Matrix<S> directions[direction_count];
    for (Matrix<S>& direction : directions) {
      direction = draw(values.rows(), values.cols()).cwiseProduct(scales);
      for (const IndexInput& input : model().graph->index_inputs()) {
        if (layer < 0) direction.row(input.column).setZero();
      }
    }
    double error = 1e300;
    for (const double divisor : {1, 5, 25, 125}) {
      const double step = (sizeof(S) == 4 ? 3e-2 : 1e-5) / divisor;
      double squared_difference = 0;
      double squared_scale = 0;
      for (const Matrix<S>& direction : directions) {
        const Matrix<S> perturbed = values = original + static_cast<S>(step) * direction;
        const Matrix<S> outputs = net_.feedforward(inputs_);
        values = original - static_cast<S>(step) * direction;
        const auto expected =
            static_cast<double>((outputs - net_.feedforward(inputs_)).cwiseProduct(weights_).sum());
        const auto actual =
            static_cast<double>((perturbed - values).cwiseProduct(make_const_view(gradient)).sum());
        squared_difference += (actual - expected) * (actual - expected);
        squared_scale += std::fmax(actual * actual, expected * expected);
      }
      const double difference = std::sqrt(squared_difference);
      const double scale = std::sqrt(squared_scale) + rounding_error_bound_ / tolerance + 1e-300;
      if (is_finite(difference)) error = std::fmin(error, difference / scale);
    }
    values = original;
    if (error > tolerance) throw_mismatch(what, layer, error);
    return error;
  }

  [[noreturn]] void throw_mismatch(const std::string& what, Index first_layer, double error) const {
    std::string advice;
    for (const LayerInfo<S>& layer : model().layers()) {
      const Activation<S>* const activation = find_activation(layer);
      if (layer.index < first_layer) continue;
      if (layer.op().name() == "custom")
        advice += str_cat(
            {advice.empty() ? "; check " : ", then ", layer.op().get_label(), "::backward"});
      if (activation != nullptr && !activation->is_built_in())
        advice +=
            str_cat({advice.empty() ? "; check " : ", then ", activation->name(), "::derivative"});
    }
    throw_error({"check_gradient: the gradient of ", what,
                 error < 1e300
                     ? str_cat({" differs from central differences by a relative error of ",
                                static_cast<float>(error), "; expected at most ", tolerance})
                     : ", or its central difference, is not finite",
                 advice});
  }

  Random random_{0};
  Network<S> net_;
  Matrix<S> inputs_;
  Matrix<S> weights_;
  double rounding_error_bound_ = 0;  // a bound on the rounding error of a difference of two costs
};

}  // namespace detail

/// Compares the gradients of every trained tensor and of the inputs with central differences in
/// random directions. Throws an `Error` that names the tensor if a relative error is above 1e-4,
/// or 0.05 in `float`. Otherwise returns the largest.
template <std::floating_point S>
double check_gradient(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs) {
  detail::check_features(inputs.view(), net.input_size(), "inputs");
  const detail::FpTrapGuard<S> fp_trap_guard;
  return detail::GradientChecker<S>(net, inputs.view()).check_all();
}

}  // namespace ffwd
