// What a Network computes.
#include "unit.hpp"
// unit.hpp comes first.
#include "ffwd/core/thread_context_impl.hpp"
#include "ffwd/losses/loss_rules_impl.hpp"
#include "ffwd/runtime/model_calls_impl.hpp"
#include "ffwd/runtime/model_impl.hpp"
#include "ffwd/runtime/plans_impl.hpp"

namespace ffwd::detail {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FFWD_INSTANTIATE_PLANS(S)                                                              \
  template PlanPointer<S> make_inference_plan(const Model<S>&, const PlanOptions<S>&);         \
  template PlanPointer<S> make_vjp_plan(const Model<S>&, const PlanOptions<S>&, bool);         \
  template PlanPointer<S> make_loss_plan(std::shared_ptr<const Graph<S>>, const Model<S>&,     \
                                         const PlanOptions<S>&, const Cost<S>&);               \
  template PlanPointer<S> make_backprop_plan(const Model<S>&, const PlanOptions<S>&,           \
                                             const Cost<S>&);                                  \
  template PlanPointer<S> make_callback_plan(std::shared_ptr<const Graph<S>>, const Model<S>&, \
                                             const PlanOptions<S>&, bool)
// NOLINTEND(bugprone-macro-parentheses)

FFWD_FOR_EACH_SCALAR(FFWD_INSTANTIATE_PLANS);
template struct ThreadCalls<>;
FFWD_INSTANTIATE(struct, LossRules);
FFWD_INSTANTIATE(struct, Model);
FFWD_INSTANTIATE(struct, ModelCalls);

}  // namespace ffwd::detail
