// Includes the file named by FFWD_EACH_ISA once for each instruction set, in that set's namespace
// and target region. That file includes nothing itself: a standard function first seen inside a
// region could be compiled with instructions that the processor lacks.
//
// No include guard, on purpose.

#if !defined(FFWD_VECTORS_ONLY)
namespace ffwd::detail::portable {
#include FFWD_EACH_ISA
}
#endif

#if FFWD_VECTORS
namespace ffwd::detail::baseline {
#include FFWD_EACH_ISA
}
#endif

#if FFWD_X86 || FFWD_INTRINSICS
FFWD_BEGIN_AVX2
namespace ffwd::detail::avx2 {
#include FFWD_EACH_ISA
}
FFWD_END_TARGET
#endif

#if FFWD_X86
FFWD_BEGIN_AVX512
namespace ffwd::detail::avx512 {
#include FFWD_EACH_ISA
}
FFWD_END_TARGET
#endif

#undef FFWD_EACH_ISA
#undef FFWD_VECTORS_ONLY
