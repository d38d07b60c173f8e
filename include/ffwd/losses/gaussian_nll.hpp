// A cost under which a network predicts a mean and a variance for each target.
#pragma once

#include <cmath>
#include <string_view>

#include "ffwd/data/column_statistics.hpp"
#include "ffwd/data/view.hpp"

namespace ffwd {

/// The negative log-likelihood of normal distributions, minus a constant: Σ ½ (log v + (m − y)² /
/// v). The network has two linear outputs for each target: all the means m, and then all the log v.
struct GaussianNll {
  /// The predicted means, with a column for each sample.
  template <class Outputs>
  static auto means(const Eigen::MatrixBase<Outputs>& outputs) {
    return outputs.topRows(target_size(outputs.rows())).eval();
  }
  /// The predicted variances, with a column for each sample.
  template <class Outputs>
  static auto variances(const Eigen::MatrixBase<Outputs>& outputs) {
    return outputs.bottomRows(target_size(outputs.rows())).array().exp().matrix().eval();
  }

  /// @privatesection
  static constexpr std::string_view name = "gaussian-nll";

  static Index target_size(Index output_size) {
    if (output_size % 2 != 0)
      detail::throw_error({"GaussianNll needs two outputs for each target, but the output size is ",
                           output_size, "; expected an even number"});
    return output_size / 2;
  }

  template <std::floating_point S>
  S value(ConstVectorView<S> outputs, ConstVectorView<S> targets, VectorView<S>& gradient) const {
    const Index count = targets.size();
    S sum = 0;
    for (Index i = 0; i < count; ++i) {
      if (!detail::is_finite(targets[i])) continue;  // It is masked.
      const S inverse_deviation = std::exp(-outputs[count + i] / 2);
      const S z = (outputs[i] - targets[i]) * inverse_deviation;
      gradient[i] = z * inverse_deviation;
      gradient[count + i] = (1 - z * z) / 2;
      sum += (outputs[count + i] + z * z) / 2;
    }
    return sum;
  }

  // A mean scales as its target does. Scaling a target only shifts the logarithm of its variance.
  template <std::floating_point S>
  Scaling<S> output_scaling(const Scaling<S>& targets) const {
    const Index count = targets.mean.size();
    Scaling<S> outputs{Vector<S>(2 * count), Vector<S>::Ones(2 * count)};
    outputs.mean << targets.mean, 2 * targets.deviation.array().abs().log().matrix();
    outputs.deviation.head(count) = targets.deviation;
    return outputs;
  }
};

}  // namespace ffwd
