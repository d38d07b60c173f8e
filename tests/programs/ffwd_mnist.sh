#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

assert_fails "required" ffwd-mnist
assert_fails "nowhere" ffwd-mnist --data nowhere
for flag in --layers --epochs --batch-size --seed --threads; do
  assert_fails "0x10 is not a whole number" ffwd-mnist --data nowhere $flag 0x10
done
assert_fails "too large" ffwd-mnist --data nowhere --seed 18446744073709551616
assert_fails "checkpoint is a safetensors file" ffwd-mnist --data nowhere --checkpoint run.onnx
assert_fails "overwritten" ffwd-mnist --data mnist.pkl.gz --save mnist.pkl.gz
touch protected && chmod a-w protected
assert_fails "read-only" ffwd-mnist --data nowhere --save protected
[[ -d $images ]] || skip "neither MNIST nor Fashion-MNIST is available"
assert_fails "batch_size is 0" ffwd-mnist --data "$images" --batch-size 0
assert_fails "whole number" ffwd-mnist --data "$images" --seed -1
assert_fails "has 100 inputs" ffwd-mnist --data "$images" --layers 100,10

ffwd-mnist --data "$images" --epochs 2 --init auto --layers 784,64,10 --threads 1 >one
assert_contains one '^Epoch 1 : [7-9][0-9]{3} / 10000$'
ffwd-mnist --data "$images" --epochs 2 --init auto --layers 784,64,10 --threads 3 | cmp - one

assert_fails "directory does not exist" ffwd-mnist --data "$images" --report nowhere/page.html
ffwd-mnist --data "$images" --recipe best --layers 784,32,10 --epochs 1 --validate --report page.html >out
assert_contains out '^Epoch 0 : [5-9][0-9]{3} / 10000$'
assert_contains page.html "Confusion matrix"
if grep -Eq "http|<script" page.html; then fail "the page is not self-contained"; fi

# A leading zero does not make a number octal.
ffwd-mnist --data "$images" --epochs 010 --layers 0784,010 --batch-size 0100 --seed 010 >padded 2>err
ffwd-mnist --data "$images" --epochs 10 --layers 784,10 --batch-size 100 --seed 10 2>err | cmp - padded

# The extension chooses the format.
for name in a.safetensors a.onnx a.h a.model; do
  ffwd-mnist --data "$images" --epochs 0 --save $name >score
done
cmp a.safetensors a.model
ffwd-convert a.safetensors converted.onnx
cmp a.onnx converted.onnx
assert_contains a.h "void a_predict"
for name in a.onnx a.model; do ffwd-mnist --data "$images" --load $name | cmp - score; done
assert_fails "cannot be loaded" ffwd-mnist --data "$images" --load a.h

for init in normal auto; do
  ffwd-mnist --data "$images" --epochs 1 --rate 1e38 --init $init >out 2>err || true
  assert_contains err "rate.*1e\+38"
  if grep -q "initial weights" err; then fail "the failure was attributed to the initial weights: $(cat err)"; fi
done

# A killed and resumed run equals an uninterrupted one, and repeats no printed epoch.
flags=(--data "$images" --epochs 12)
ffwd-mnist "${flags[@]}" --save uninterrupted.safetensors >uninterrupted 2>err
coproc ffwd-mnist "${flags[@]}" --checkpoint run.safetensors
killed=$COPROC_PID
read -r _ <&"${COPROC[0]}"
kill -KILL "$killed"
wait "$killed" || true
ffwd-mnist "${flags[@]}" --checkpoint run.safetensors --save resumed.safetensors >resumed 2>err
cmp uninterrupted.safetensors resumed.safetensors
if grep -q "^Epoch 0 " resumed; then fail "the first epoch was lost"; fi
assert_fails "differs in rate" ffwd-mnist "${flags[@]}" --checkpoint run.safetensors --rate 1
ffwd-mnist --data "$images" --load uninterrupted.safetensors >out
assert_contains out "$(tail -n1 uninterrupted | cut -d: -f2)"
