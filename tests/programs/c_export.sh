#!/usr/bin/env bash
# Compiles the C export of every activation and layer type, runs it, and compares it with the library.
# With CORTEX_M set, it runs on an emulated Cortex-M4.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

ffwd-bridge make .
cat >main.c <<'END'
#include <stdio.h>
#include MODEL
#include MODEL
static const double inputs[] = {
#include "inputs.inc"
};
int main(void) {
  static SCALAR values[model_INPUTS + model_OUTPUTS];
  unsigned first;
  int i;
  for (first = 0; first < sizeof inputs / sizeof *inputs; first += model_INPUTS) {
    for (i = 0; i < model_INPUTS; ++i) values[i] = (SCALAR)(inputs + first)[i];
#ifdef JACOBIAN
    static SCALAR jacobian[model_OUTPUTS * model_INPUTS];
    SCALAR outputs[model_OUTPUTS];
    model_jacobian(values, outputs, jacobian);
    for (i = 0; i < model_OUTPUTS * model_INPUTS; ++i) fprintf(stderr, "%.17g\n", (double)jacobian[i]);
#endif
    model_predict(values, values);
    for (i = 0; i < model_OUTPUTS; ++i) printf("%.17g\n", (double)values[i]);
#ifdef JACOBIAN
    for (i = 0; i < model_OUTPUTS; ++i) if (fabs((double)(outputs[i] - values[i])) > 1e-6) return 1;
#endif
  }
  return 0;
}
END
strict=(-std=c99 -Wall -Wextra -pedantic -Werror -Wconversion -Wdouble-promotion)

# run_c HEADER SCALAR [FLAGS...]: leaves the outputs in `outputs`, and any Jacobians in `jacobians`.
run_c() {
  xargs <inputs | tr ' ' , >inputs.inc
  local flags=("${strict[@]}" -DMODEL="\"$1\"" -DSCALAR="$2" "${@:3}" main.c -o main -lm)
  if [[ -n ${CORTEX_M:-} ]]; then
    arm-none-eabi-gcc -Os -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=rdimon.specs \
      -Wl,--section-start=.vectors=0 "$SOURCE/tests/portability/cortex_m.c" "${flags[@]}"
    timeout 60 qemu-system-arm -M mps2-an386 -display none -semihosting-config enable=on,target=native -kernel main
  else
    cc "${flags[@]}" && ./main
  fi >outputs 2>jacobians || fail "$1: $(cat jacobians)"
}

# assert_matches_library FILE TOLERANCE COMMAND MODEL
assert_matches_library() {
  ffwd-bridge "$3" "$4" <inputs | xargs -n1000 printf '%s\n' | paste - "$1" |
    awk -v tolerance="$2" 'NF != 2 || !(($1 - $2) ^ 2 <= tolerance ^ 2 * (1 + $1 ^ 2)) { bad = 1 } END { exit bad || NR < 12 }' ||
    fail "the $1 of $4 differ in C"
}

echo "0.5 -1 2  0.125 0 0  -1.5 0.25 -0.75" >inputs
for header in *.scaled.float.h *.plain.double.h *.layered.*.h identity.scaled.double.h; do
  scalar=$(cut -d. -f3 <<<"$header")
  tolerance=$([[ $scalar == float ]] && echo 1e-5 || echo 1e-12)
  run_c "$header" "$scalar" -DJACOBIAN
  assert_matches_library outputs "$tolerance" run "${header%.h}.safetensors"
  assert_matches_library jacobians "$tolerance" jacobian "${header%.h}.safetensors"
done

# The other definitions of the kernels, and the vectorized ones as an optimizer sees them.
for flag in -Dmodel_VECTORIZE=0 -O3; do
  for model in {softplus.scaled,elu.scaled,layered0.layered,layered_graph0.layered}.float; do
    run_c "$model.h" float "$flag"
    assert_matches_library outputs 1e-5 run "$model.safetensors"
  done
done
for scalar in float double; do
  cc "${strict[@]}" -O2 -DMODEL="\"$PWD/functions.$scalar.h\"" -DSCALAR=$scalar "$SOURCE/tests/programs/c_functions.c" -o functions -lm
  ./functions >errors || fail "elementary functions in $scalar: $(head errors)"
done

# Reduced precision, on every layer type, and on layers that the library also quantizes.
for model in layered*.layered.float.safetensors; do
  for weights in half:5e-3 int8:1e-1; do
    ffwd-convert "$model" model.h --weights "${weights%:*}" --jacobian
    run_c model.h float -DJACOBIAN
    assert_matches_library outputs "${weights#*:}" run "$model"
    [[ $weights == int8* ]] || assert_matches_library jacobians 2e-2 jacobian "$model"
  done
done
awk 'BEGIN { for (i = 0; i < 300; ++i) print sin(i * i) }' >inputs
for weights in full half int8; do
  ffwd-convert wide.weights model.h --weights "$weights"
  run_c model.h float
  assert_matches_library outputs "$([[ $weights == int8 ]] && echo 5e-2 || echo 2e-3)" run wide.weights
  printf '#include "model.h"\nvoid f(const float *x, float *y) { model_predict(x, y); }\n' >one.c
  if [[ -n ${CORTEX_M:-} ]]; then
    arm-none-eabi-gcc -Os -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -fstack-usage -c one.c
    echo "100-128-96, $weights: flash $(size one.o | awk 'END { print $1 }'), stack $(awk '{ sum += $2 } END { print sum }' one.su)"
  else
    cc -Os -c one.c
  fi
  sizes+=("$(size one.o | awk 'END { print $1 }')")
done
# Limits on the flash size, so that faster code for other targets adds nothing here.
[[ -z ${CORTEX_M:-} ]] || ((sizes[0] <= 101452 && sizes[1] <= 52260 && sizes[2] <= 27356)) || fail "the sizes are ${sizes[*]}"
((sizes[1] * 100 < sizes[0] * 53 && sizes[2] * 100 < sizes[0] * 29)) || fail "the sizes are ${sizes[*]}"

# An embedding lookup. An invalid index gives NaN.
echo "0 4 0.5  3 3 -1  2 1 0" >inputs
run_c embedding.indices.float.h float -DJACOBIAN
assert_matches_library outputs 1e-5 run embedding.indices.float.safetensors
assert_matches_library jacobians 1e-5 jacobian embedding.indices.float.safetensors
echo "-1 0 0  0 5 0  0.5 0 0  1e30 0 0  0 NAN 0" >inputs
run_c embedding.indices.float.h float -Wno-double-promotion
[[ $(grep -ci nan outputs) == 20 ]] || fail "invalid indices give $(xargs <outputs)"

# A .c file has external linkage, and a header that C++ can include. It replaces no other header.
ffwd-convert relu.plain.float.safetensors linked.c
ffwd-convert relu.plain.float.safetensors linked.c --jacobian
cat >caller.cpp <<'END'
#include "linked.h"
int main() {
  float input[linked_INPUTS] = {}, output[linked_OUTPUTS], jacobian[linked_OUTPUTS * linked_INPUTS];
  linked_jacobian(input, output, jacobian);
  return *linked_class_name(0) != 'p';
}
END
cc "${strict[@]}" -Wmissing-prototypes -c linked.c
"${CXX:-c++}" caller.cpp linked.o -o caller
./caller || fail "the .c file gives a wrong class name"
echo "int unrelated;" >existing.h
assert_fails "existing.h: the file exists" ffwd-convert relu.plain.float.safetensors existing.c
[[ $(cat existing.h) == "int unrelated;" && ! -e existing.c ]] || fail "a refused export changed a file"

# A layer norm of equal values is its shift, and one of huge values is finite.
for value in 98765.43 1e20; do
  awk -v x="$value" 'BEGIN { for (i = 0; i < 256; ++i) print (x > 1e9 ? x * sin(i) : x) }' >inputs
  run_c norm.h float
  assert_matches_library outputs 1e-5 run norm.weights
done

# At extreme inputs, each rectifier returns 0 or its input.
cat >limits.c <<'END'
#include MODEL
int main(void) {
  float low = -INFINITY, high = 3e38f;
  model_predict(&low, &low);
  model_predict(&high, &high);
  return !(low == 0 && high == 3e38f);
}
END
for name in relu gelu gelu-tanh silu softplus mish hard-swish; do
  cc "${strict[@]}" -DMODEL="\"$name.bare.h\"" limits.c -o limits -lm
  ./limits || fail "$name is wrong at extreme inputs"
done

printf '#include <stdio.h>\n#include "relu.plain.float.h"\nint main(void) { return fputs(model_class_name(1), stdout) < 0; }\n' >name.c
cc "${strict[@]}" name.c -o name -lm
./name | cmp - <(printf '"*/ ??/\n#error\134')
