// Prediction intervals from held-out errors, by split conformal prediction (Vovk et al., 2005).
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ffwd/core/error.hpp"
#include "ffwd/core/list.hpp"
#include "ffwd/core/range.hpp"
#include "ffwd/data/matrix.hpp"

namespace ffwd::detail::table {

// Errors often grow with the prediction, so they are stored per band of predictions. Saved models
// use these member names as keys.
struct ErrorBand {
  double from = 0;             // the minimum prediction in the band
  std::vector<double> errors;  // at most 399 sorted quantiles of actual − predicted
};

// The matrices are outputs × rows.
inline std::vector<ErrorBand> compute_error_bands(const Matrix<double>& actual,
                                                  const Matrix<double>& predicted, Index output) {
  List<std::pair<double, double>> rows;
  for (Index k = 0; k < actual.cols(); ++k)
    rows.emplace_back(predicted(output, k), actual(output, k) - predicted(output, k));
  std::ranges::sort(rows);
  const Index band_size = rows.count() / std::clamp<Index>(rows.count() / 400, 1, 8);
  std::vector<ErrorBand> bands;
  for (Index first = 0, end = 0; first < rows.count(); first = end) {
    // Equal predictions share a band, and a short last band joins the one before.
    end = first + band_size;
    while (end < rows.count() && rows[end].first == rows[end - 1].first) ++end;
    if (rows.count() - end < band_size / 2) end = rows.count();
    List<double> errors;
    for (Index i = first; i < end; ++i) errors.push_back(rows[i].second);
    std::ranges::sort(errors);
    ErrorBand& band = bands.emplace_back(ErrorBand{rows[first].first, {}});
    const Index quantile_count = min_index(errors.count(), 399);
    for (Index k = 1; k <= quantile_count; ++k)
      band.errors.push_back(errors[k * (errors.count() + 1) / (quantile_count + 1) - 1]);
  }
  return bands;
}

// The number of a band's errors that lie at or beyond each end of an interval.
inline std::size_t get_tail_count(const ErrorBand& band, double coverage) {
  return static_cast<std::size_t>(static_cast<double>(band.errors.size() + 1) * (1 - coverage) / 2 +
                                  1e-9);
}

inline void check_coverage(const std::vector<ErrorBand>& bands, double coverage) {
  if (!(coverage > 0 && coverage < 1))
    throw_error({"interval is ", coverage, "; expected a value between 0 and 1, such as 0.9"});
  if (bands.empty())
    throw_error(
        {"the model has no held-out errors for intervals: it is a classifier, or an older ffwd "
         "trained it"});
  for (const ErrorBand& band : bands) {
    if (get_tail_count(band, coverage) == 0)
      throw_error({"the model's ", band.errors.size(),
                   " held-out errors are too few for an interval of ", coverage});
  }
}

// If all of `target_range` has one sign, so do both ends of the interval.
inline Range compute_interval(const std::vector<ErrorBand>& bands, double prediction,
                              double coverage, Range target_range) {
  const ErrorBand& band =
      *(std::ranges::upper_bound(bands.begin() + 1, bands.end(), prediction, {}, &ErrorBand::from) -
        1);
  const std::size_t tail_count = get_tail_count(band, coverage);
  const auto clamp_sign = [&](double end) {
    return target_range.low >= 0    ? std::fmax(end, 0)
           : target_range.high <= 0 ? std::fmin(end, 0)
                                    : end;
  };
  return {clamp_sign(prediction + band.errors[tail_count - 1]),
          clamp_sign(prediction + band.errors[band.errors.size() - tail_count])};
}

}  // namespace ffwd::detail::table
