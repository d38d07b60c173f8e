// A loss term that is a sum of squares, and reads the network's derivatives with respect to its
// inputs.
#pragma once

#include "ffwd/runtime/loss_term.hpp"
#include "ffwd/training/rank_partition.hpp"

namespace ffwd::detail {

template <class S>
struct ResidualLayout;
template <class S>
struct ResidualBlock;

// A sum of squares, as a least-squares solver reads it. See residual_block.hpp.
template <class S>
class ResidualSource {
 public:
  virtual ~ResidualSource() = default;

  virtual ResidualLayout<S> get_residual_layout(const Model<S>& model) const = 0;

  // Several threads may call it at once, with different blocks.
  virtual void compute_residuals(const ResidualBlock<S>& block) const = 0;
};

template <class S>
class ResidualTerm : public LossTerm<S>, public ResidualSource<S> {};

// A residual term that owns its sample points: the term of a Condition.
template <class S>
class PointTerm : public ResidualTerm<S> {
 public:
  // What a checkpoint or another rank compares, as of the last refresh(): the formula and its
  // weight.
  virtual std::string serialize_formula() const = 0;

  // The Condition's copy of the points, with their values: a row for each point.
  virtual Block<double> get_source_points() const = 0;
  virtual void set_source_points(std::span<const double> rows) = 0;

  SampleView<S> points;
  Buffer<std::uint32_t> order;  // of the points in this epoch
  Batch<S> batch;               // the points of this step
  double scale = 1;             // 1 / this step's point count over all ranks
  double last_loss = 0;         // their summed loss, times `scale`
  RankPartition partition;      // of the points
};

template <class S>
using PointTerms = List<std::unique_ptr<PointTerm<S>>>;

template <class S>
using ConditionSpan = std::span<const std::unique_ptr<PointTerm<S>>>;

// Throws Diverged, with its index, for the first condition whose last loss is not finite.
template <class S>
void check_finite_conditions(ConditionSpan<S> conditions) {
  for (std::size_t i = 0; i < conditions.size(); ++i) {
    if (!is_finite(conditions[i]->last_loss))
      throw_error<Diverged>({"the cost of condition ", i,
                             " is not finite; check that its formula is finite at every point, or "
                             "lower the learning rate"});
  }
}

}  // namespace ffwd::detail
