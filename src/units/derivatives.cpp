// The Predictor, and everything else that plans jets.
#include "unit.hpp"
// unit.hpp comes first.
#include "ffwd/runtime/hessian_impl.hpp"
#include "ffwd/runtime/jet_plan_impl.hpp"
#include "ffwd/runtime/predictor_engine_impl.hpp"
#include "ffwd/training/terms/condition_term.hpp"
#include "ffwd/training/terms/jacobian_term.hpp"

namespace ffwd::detail {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FFWD_INSTANTIATE_TERMS(S)                                               \
  template PlanPointer<S> make_jet_plan(const Model<S>&, const PlanOptions<S>&, \
                                        const JetOptions<S>&);                  \
  template ResidualTerm<S>* make_jacobian_term(const Cost<S>&, double);         \
  template PointTerm<S>* make_condition_term<S>(const std::shared_ptr<ConditionData>&, Index)
// NOLINTEND(bugprone-macro-parentheses)

FFWD_INSTANTIATE(struct, HessianCalls);
FFWD_INSTANTIATE(class, PredictorEngine);
FFWD_FOR_EACH_SCALAR(FFWD_INSTANTIATE_TERMS);

}  // namespace ffwd::detail
