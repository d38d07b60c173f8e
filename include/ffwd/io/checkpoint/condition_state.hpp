// The checkpointed state of a run's conditions, which on_epoch may modify during the run.
//
// Points that differ from those at the start are stored, and restored. A formula cannot be
// restored, since the caller owns the values that it captures, so its fingerprint must match the
// saved one.
#pragma once

#include <string>
#include <vector>

#include "ffwd/io/checkpoint/trainer_file.hpp"

namespace ffwd::detail {

// Every function is collective.
template <class S>
class ConditionState {
 public:
  ConditionState(ConditionSpan<S> conditions, Collective<S>& ranks)
      : conditions_(conditions), ranks_(ranks), initial_points_(compute_points_fingerprint()) {}

  // Writes the fingerprints to `run`. If the points have changed, returns them: for each rank and
  // then each condition, the number of values followed by the values, as little-endian doubles.
  std::string save(Json& run) const {
    if (conditions_.empty()) return {};
    const std::string points = compute_points_fingerprint();
    run["initial_points"] = initial_points_;
    run["points"] = points;
    run["formulas"] = Json::array();
    for (const auto& condition : conditions_)
      run["formulas"].push_back(compute_formula_fingerprint(*condition));
    return points == initial_points_ ? std::string() : gather_points();
  }

  // Throws unless the conditions are those of the saved run, at its start or when it was saved.
  void check_saved(const Json& run, std::string_view point_bytes, Index epoch_count) {
    if (conditions_.empty()) return;
    for (std::size_t i = 0; i < conditions_.size(); ++i) {
      if (run.at("formulas").at(i) == compute_formula_fingerprint(*conditions_[i])) continue;
      throw_error({"its run differs in the formula or the weight of condition ", i,
                   "; any numbers that the formula captures must be as they were after ",
                   epoch_count, " epochs", new_run_advice});
    }
    if (run.at("initial_points") != initial_points_ && run.at("points") != initial_points_)
      throw_error(
          {"its run differs in the points or the values of its conditions", new_run_advice});
    initial_points_ = run.at("initial_points").template get<std::string>();
    if (!point_bytes.empty()) read_points(point_bytes);
  }

  void restore_points() const {
    for (std::size_t i = 0; i < saved_points_.size(); ++i)
      conditions_[i]->set_source_points(saved_points_[i]);
  }

 private:
  static std::string compute_formula_fingerprint(const PointTerm<S>& condition) {
    return to_hex(compute_checksum(condition.serialize_formula(), 0));
  }

  std::string compute_points_fingerprint() const {
    if (conditions_.empty()) return {};
    std::uint64_t local = 0;
    for (const auto& condition : conditions_) {
      const Block<double> points = condition->get_source_points();
      local = compute_fingerprint(points.data, points.rows * points.cols, mix(local, 0));
    }
    return to_hex(compute_checksum(concatenate_ranks(to_hex(local)), 0));
  }

  std::string gather_points() const {
    std::string local;
    const auto append = [&](double value) {
      local.resize(local.size() + sizeof value);
      encode(value, local.data() + local.size() - sizeof value);
    };
    for (const auto& condition : conditions_) {
      const Block<double> points = condition->get_source_points();
      append(static_cast<double>(points.rows * points.cols));
      for (Index i = 0; i < points.rows * points.cols; ++i) append(points.data[i]);
    }
    return concatenate_ranks(local);
  }

  std::string concatenate_ranks(const std::string& local) const {
    std::string all;
    for (Index rank = 0; rank < ranks_.size(); ++rank) {
      std::string text = local;
      ranks_.broadcast(text, rank);
      all += text;
    }
    return all;
  }

  void read_points(std::string_view bytes) {
    const auto read_value = [&] {
      const double value =
          bytes.size() < sizeof(double) ? make_nan() : decode<double>(bytes.data());
      if (!is_finite(value)) throw_error({"tensor 'trainer.points' is truncated or not finite"});
      bytes.remove_prefix(sizeof(double));
      return value;
    };
    for (Index rank = 0; rank <= ranks_.rank(); ++rank) {
      saved_points_.clear();
      for (const auto& condition : conditions_) {
        const double size = read_value();
        const auto cols = static_cast<double>(condition->get_source_points().cols);
        if (size < cols || std::fmod(size, cols) != 0)
          throw_error({"tensor 'trainer.points' has ", size,
                       " values for a condition; expected a positive multiple of ", cols});
        std::vector<double>& points = saved_points_.emplace_back();
        while (static_cast<double>(points.size()) < size) points.push_back(read_value());
      }
    }
  }

  ConditionSpan<S> conditions_;
  Collective<S>& ranks_;
  std::string initial_points_;                     // their fingerprint
  std::vector<std::vector<double>> saved_points_;  // this rank's, for each condition
};

}  // namespace ffwd::detail
