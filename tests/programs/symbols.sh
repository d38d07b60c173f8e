#!/usr/bin/env bash
# The README's first program, header-only, holds no code for a feature that it does not name.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

awk '/^```cpp/ { printing = 1; next } printing && /^```/ { exit } printing' "$SOURCE/README.md" >program.cpp
# Nothing is inlined at -O0, so every instantiation that is reachable has a symbol.
CPATH=$EIGEN "$CXX" -std=c++23 -O0 -DFFWD_ISA_LIST=baseline -I "$SOURCE/include" -c program.cpp
nm -C --defined-only program.o >symbols
grep -q 'DenseOp<float>::plan_forward' symbols || fail "the program's own code is missing from its symbols"

# Each is a class or a function of one feature, as it appears before the arguments of a symbol.
sed 's/(.*//' symbols >names
for name in CsrGemmKernels multiply_sparse_row Soap LayerwiseUpdater RowSparseUpdater Adam \
  softmax DropoutOp apply_dropout NormOp BatchNormOp EmbeddingOp ParameterOp CustomOp GraphBuilder InferenceModel SumOp ElementwiseOp Formula Differentiator make_jet_plan JetTerm \
  PackedGemm PredictorEngine make_callback_plan make_vjp_plan Relu Tanh BinaryCrossEntropy; do
  grep -rq "$name" "$SOURCE/include" || fail "the library no longer has $name; update this list"
  ! grep -m3 "ffwd::.*\b$name" names || fail "the README's program holds code of $name"
done
