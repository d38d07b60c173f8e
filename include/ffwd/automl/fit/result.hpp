// The result of fit().
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ffwd/network/network.hpp"
#include "ffwd/training/report.hpp"

namespace ffwd {

/// One cross-validation fold of a tabular fit.
template <std::floating_point S>
struct Fold {
  /// The ensemble member, with its input encoding and scaling.
  Network<S> network;
  /// The indices of the validation samples, on which `network` was not trained.
  std::vector<Index> held_out;
  /// The member's training history.
  History history;
};

/// A trained network and its scores on held-out samples. Without FitOptions::tabular, fewer than
/// 20 samples give no scores.
template <std::floating_point S>
struct Fit {
  /// Takes inputs and returns outputs in the units of the data.
  Network<S> network;
  /// The selected model family: "constant", "linear", "noisy", "smooth" or "tabular".
  std::string recipe;
  /// The number of samples on which the scores were computed.
  Index held_out = 0;
  /// For classification: the fraction of samples with every output correct.
  std::optional<double> accuracy{};
  /// For classification: the mean cross-entropy.
  std::optional<double> log_loss{};
  /// For regression: the root mean squared error, in the units of the targets.
  std::optional<double> rmse{};
  /// For regression: the coefficient of determination, averaged over the outputs.
  std::optional<double> r_squared{};
  /// With FitOptions::tabular: the first five members that `network` averages, or all if fewer.
  std::vector<Fold<S>> folds{};
};

}  // namespace ffwd
