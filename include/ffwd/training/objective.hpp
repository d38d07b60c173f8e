// The whole loss of one step: that of the data, plus that of each condition.
#pragma once

#include "ffwd/training/gradient_accumulator.hpp"
#include "ffwd/training/terms/residual_term.hpp"

namespace ffwd::detail {

// Leaves the gradient in accumulator.stored(), and returns the loss, or nothing if that or an input
// is not finite. The batch may be empty.
template <class S>
FFWD_NOINLINE std::optional<double> accumulate_objective(
    GradientAccumulator<S>& accumulator, const Model<S>& model, const LossContext<S>& context,
    LossTerm<S>& data_term, const Batch<S>& batch, ConditionSpan<S> conditions) {
  const auto add = [&](LossTerm<S>& term, const LossContext<S>& term_context,
                       const Batch<S>& samples, bool is_first) {
    accumulator.prepare(term, model, samples.size(), get_input_layout(*model.graph, samples.inputs),
                        UpdateFusion::None);
    return accumulator.evaluate(term, model, term_context, samples, is_first);
  };
  std::optional<double> loss = 0;
  if (batch.size() > 0) {
    loss = add(data_term, context, batch, true);
  } else {
    if (model.graph->uses_batch_statistics() && conditions.empty()) {
      accumulator.prepare(data_term, model, 1, InputLayout::Dense, UpdateFusion::None);
      data_term.join_collectives(model, context);
    }
    accumulator.reserve_shards(model, 1);
    clear(accumulator.stored().flat());
  }
  for (const std::unique_ptr<PointTerm<S>>& condition : conditions) {
    const std::optional<double> condition_loss =
        loss && condition->batch.size() > 0
            ? add(*condition, {.scale = condition->scale}, condition->batch, false)
            : 0;
    condition->last_loss = condition_loss ? *condition_loss : make_nan();
    loss = loss && condition_loss ? std::optional(*loss + *condition_loss) : std::nullopt;
  }
  return loss;
}

}  // namespace ffwd::detail
