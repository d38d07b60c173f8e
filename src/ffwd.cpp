// The whole of ffwd::compiled as one translation unit, for a build without CMake. CMake compiles
// the files in units/ in parallel instead.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "units/derivatives.cpp"
#include "units/low_precision.cpp"
#include "units/ops.cpp"
#include "units/policies.cpp"
#include "units/runtime.cpp"
#include "units/training.cpp"
// NOLINTEND(bugprone-suspicious-include)
