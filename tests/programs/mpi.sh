#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

command -v ffwd-mpi-tests >/dev/null || skip "MPI is not installed"
# Allows running as root and oversubscription in Open MPI, and selects the shared-memory transport.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_btl=^tcp,openib OMPI_MCA_btl_vader_single_copy_mechanism=none
# Catch2 3 would give each rank its own random order of the tests.
for ranks in 1 2 3; do
  timeout 200 mpiexec -n $ranks ffwd-mpi-tests --order decl
done
FFWD_MPI_SINGLE=1 timeout 200 mpiexec -n 2 ffwd-mpi-tests "[level]"
timeout 200 mpiexec -n 2 distributed >out
awk '{ exit !($3 > 0 && $3 < 0.001) }' out || fail "$(cat out)"
