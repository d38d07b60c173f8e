#!/usr/bin/env bash
# Calls an exported .c file from Fortran, with no C in between.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

command -v gfortran >/dev/null || skip "gfortran is not installed"
model=$SOURCE/tests/faults/onnx/gelu_times_5000.onnx
ffwd-convert "$model" surrogate.c
cat >main.f90 <<'END'
program main
  use, intrinsic :: iso_c_binding, only: c_float
  implicit none
  interface
    subroutine surrogate_predict(input, output) bind(c)
      import :: c_float
      real(c_float), intent(in) :: input(*)
      real(c_float), intent(out) :: output(*)
    end subroutine
  end interface
  real(c_float) :: output(OUTPUT_COUNT)
  call surrogate_predict([0.5, -1.0, 2.0], output)
  print '(es16.8)', output
end program
END
cc -std=c99 -O2 -c surrogate.c
gfortran -cpp -DOUTPUT_COUNT="$(awk '/surrogate_OUTPUTS/ { print $3 }' surrogate.h)" main.f90 surrogate.o -o main
ffwd-bridge run "$model" <<<"0.5 -1 2" | xargs printf '%s\n' | paste - <(./main) |
  awk 'NF != 2 || !(($1 - $2) ^ 2 <= 1e-10 * (1 + $1 ^ 2)) { bad = 1 } END { exit bad || NR == 0 }' ||
  fail "the outputs differ in Fortran: $(./main)"
