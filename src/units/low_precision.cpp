// The products in fewer bits.
#include "unit.hpp"
// unit.hpp comes first.
#include "ffwd/kernels/gemm/packed_gemm.hpp"

namespace ffwd::detail {

template const LowPrecisionGemm<float>* find_packed_gemm<LaneFormat::Bfloat16>(Isa);
template const LowPrecisionGemm<float>* find_packed_gemm<LaneFormat::Int16>(Isa);
template const LowPrecisionGemm<float>* find_packed_gemm<LaneFormat::Int8>(Isa);

}  // namespace ffwd::detail
