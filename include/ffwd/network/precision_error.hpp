// Measures the error of reduced-precision inference on the user's data.
#pragma once

#include <cmath>

#include "ffwd/data/classes.hpp"
#include "ffwd/network/predictor.hpp"

namespace ffwd {

/// The differences between reduced-precision and full-precision outputs, in the user's units.
struct PrecisionError {
  /// The precision that was used. It is `Precision::Full` if the requested one would be no faster
  /// on this processor, and the other fields are then about 0.
  Precision ran;
  double largest = 0;          ///< The maximum absolute difference.
  double rms = 0;              ///< The root mean square of the differences.
  double changed_classes = 0;  ///< The fraction of samples whose predicted class differs.
};

namespace detail {

// Compares predict(inputs, outputs) with the model in full precision.
template <class S>
PrecisionError compare_with_full_precision(
    const Model<S>& model, const SampleView<S>& x,
    const FunctionRef<void(const SampleView<S>&, const Block<S>&)>& predict) {
  check_features(x, model.inputs(), "inputs");
  if (x.rows == 0) throw_error({"the data has no samples"});
  check_finite(model.isa, x, "inputs");
  check_finite_weights(model);
  const FpTrapGuard<S> fp_trap_guard;
  PrecisionError error;
  // A single unbounded output is interpreted as a logit.
  const S threshold = model.output().range().is_finite() ? S{0.5} : 0;
  Matrix<S> full;
  Matrix<S> reduced;
  for (Index first = 0; first < x.rows; first += full.cols()) {
    full.resize(model.outputs(), min_index(768, x.rows - first));
    reduced.resizeLike(full);
    ModelCalls<S>::predict(model, x.slice_rows(first, full.cols()), to_block(full), 1);
    predict(x.slice_rows(first, full.cols()), to_block(reduced));
    const Matrix<double> difference = (reduced - full).template cast<double>();
    if (!is_finite(difference.squaredNorm()))
      throw_error({"the network's outputs overflow on this data"});
    error.largest = std::fmax(error.largest, difference.cwiseAbs().maxCoeff());
    error.rms += difference.squaredNorm();
    for (Index i = 0; i < full.cols(); ++i) {
      const auto get_predicted_class = [&](const Matrix<S>& y) {
        return get_class<S>({&y(0, i), 0}, y.rows(), threshold);
      };
      error.changed_classes += get_predicted_class(full) == get_predicted_class(reduced) ? 0 : 1;
    }
  }
  error.rms = std::sqrt(error.rms / static_cast<double>(x.rows * model.outputs()));
  error.changed_classes /= static_cast<double>(x.rows);
  return error;
}

}  // namespace detail

/// The error of a Predictor in `precision`, on `inputs`.
template <std::floating_point S>
PrecisionError precision_error(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                               Precision precision) {
  const detail::Model<S>& model = detail::Access::model(net);
  detail::PredictorEngine<S> engine(model, precision.find_gemm<S>(model.isa), 0);
  PrecisionError error = detail::compare_with_full_precision<S>(
      model, inputs.view(), [&](const auto& x, const auto& y) { engine.predict(x, y); });
  error.ran = engine.is_low_precision() ? precision : Precision::Full;
  return error;
}

}  // namespace ffwd
