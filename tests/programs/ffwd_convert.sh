#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

cp "$SOURCE/tests/recorded/v1-model.safetensors" a.safetensors
ffwd-convert a.safetensors >out
assert_contains out "0  dense, leaky-relu 0.25 +2 -> 2 +6$"
assert_contains out "2 inputs, scaled"

ffwd-convert a.safetensors b.ONNX
ffwd-convert b.ONNX c.onnx
[[ $(ffwd-bridge run c.onnx <<<"3 8") == 67 ]] || fail "the converted model gives another output"
ffwd-convert c.onnx my-net.h
assert_contains my-net.h "void my_net_predict"

assert_fails "cannot tell the format" ffwd-convert a.safetensors a.txt
assert_fails "directory does not exist" ffwd-convert a.safetensors nowhere/a.onnx
assert_fails "cannot be loaded" ffwd-convert my-net.h
assert_fails "overwritten" ffwd-convert a.safetensors ./a.safetensors
assert_fails "C identifier" ffwd-convert a.safetensors a.h --name 'x();'
head -c 200 a.safetensors >cut.safetensors
assert_fails "truncated" ffwd-convert cut.safetensors c.onnx
ffwd-convert c.onnx >out

# A pipe can be read only once.
corpus=$SOURCE/tests/fuzz/corpus
ffwd-convert <(cat "$corpus/safetensors/residual") >out
assert_contains out "sum .* layer [0-9]+, layer [0-9]+$"

# The command that an error message suggests can be run verbatim.
cp "$corpus/torch/bad-actor-critic" "it's \$(x).pth"
assert_fails "in --layers" ffwd-convert it*.pth
assert_fails "'actor.0' .3 x 2." ffwd-convert it*.pth --layers actor
eval "$(sed 's/.* as in //' err)" >out
assert_contains out "dense, relu +2 -> 3 +9 +actor.0$"
assert_contains out "plain chain is assumed"
(ulimit -v 200000 && assert_fails "would unpack" ffwd-convert "$corpus/npz/bad-bomb")
weights=$SOURCE/tests/faults/weights
assert_fails "'x_mean' .8., 'x_std' .8.*--input-scaling or --target-scaling.*--ignore" \
  ffwd-convert "$weights/with_normalisation.pth"
assert_fails "as in ffwd-convert" ffwd-convert "$weights/with_normalisation.pth" --input-scaling x_mean,x_std
eval "$(sed 's/.* as in //' err)" >out
assert_contains out "8 inputs, scaled"
assert_fails "expected MEAN,DEVIATION" ffwd-convert "$weights/with_normalisation.pth" --input-scaling x_mean
assert_fails "--layout outputs-by-inputs .* --layout inputs-by-outputs" ffwd-convert "$weights/square_transposed.npz"
assert_fails "leave out --ignore" ffwd-convert c.onnx --ignore x
assert_fails "leave out --layout" ffwd-convert a.safetensors --layout inputs-by-outputs
assert_fails "for an ONNX file" ffwd-convert a.safetensors --output y
assert_fails "for a C file" ffwd-convert a.safetensors d.onnx --weights int8
