// The kernels of the built-in activations, costs and optimizers.
#include "unit.hpp"
// unit.hpp comes first.
#include "ffwd/losses/cost.hpp"
#include "ffwd/ops/activations/softmax_impl.hpp"
#include "ffwd/optimizers/soap_impl.hpp"
#include "ffwd/optimizers/update_rule.hpp"

namespace ffwd::detail {

template <class Table>
Table::Pointer find_compiled_kernel_selector(int position) {
  return [position]<class... Types>(std::tuple<Types...>*) {
    const typename Table::Pointer all[] = {&Table::template run<Types>...};
    return all[position];
  }(static_cast<Table::BuiltIns*>(nullptr));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FFWD_INSTANTIATE_POLICIES(S)                                                           \
  template struct SoftmaxFunction<S, false>;                                                   \
  template struct SoftmaxFunction<S, true>;                                                    \
  template ActivationTable<S>::Pointer find_compiled_kernel_selector<ActivationTable<S>>(int); \
  template CostTable<S>::Pointer find_compiled_kernel_selector<CostTable<S>>(int);             \
  template OptimizerTable<S>::Pointer find_compiled_kernel_selector<OptimizerTable<S>>(int)
// NOLINTEND(bugprone-macro-parentheses)

FFWD_FOR_EACH_SCALAR(FFWD_INSTANTIATE_POLICIES);

}  // namespace ffwd::detail

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FFWD_INSTANTIATE_SOAP(S) template void ffwd::Soap::direct(const ffwd::LayerStep<S>&) const
FFWD_FOR_EACH_SCALAR(FFWD_INSTANTIATE_SOAP);
