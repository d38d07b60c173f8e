// The built-in ops, and the kernels that they plan.
#include "unit.hpp"
// unit.hpp comes first.
#include "ffwd/graph/graph_impl.hpp"
#include "ffwd/kernels/csr_gemm_impl.hpp"
#include "ffwd/kernels/elementwise_impl.hpp"
#include "ffwd/ops/op_factory_impl.hpp"

namespace ffwd::detail {

FFWD_INSTANTIATE(struct, Elementwise);
FFWD_INSTANTIATE(class, Gemm);
FFWD_INSTANTIATE(class, CsrGemm);
FFWD_INSTANTIATE(class, Graph);
FFWD_INSTANTIATE(struct, OpFactory);

}  // namespace ffwd::detail
