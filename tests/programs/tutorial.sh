#!/usr/bin/env bash
# Runs each program of docs/tutorial.md, and compares its output with the block that follows it.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

awk '/^```/ { file = /cpp/ ? "program" count++ : /text/ ? "expected" (count - 1) : ""; next }
  file { print >file }' "$SOURCE/docs/tutorial.md"
[[ -z $mnist ]] || ln -s "$mnist" data

has_skipped=false
for program in program*; do
  index=${program#program}
  if grep -q load_mnist "$program" && [[ -z $mnist ]]; then
    has_skipped=true
    continue
  fi
  ffwd-tutorial "$index" >actual 2>err || fail "block $index: $(cat err)"
  # Each line is "label: number". Rounding differs between instruction sets, so numbers may differ by 1%.
  paste -d: "expected$index" actual | awk -F: 'NF != 4 || $1 != $3 || ($2 - $4) ^ 2 > (0.01 * $2) ^ 2 { exit 1 }' ||
    fail "block $index prints '$(cat actual)'; expected '$(cat "expected$index")'"
done
! $has_skipped || skip "the blocks that train on MNIST, as MNIST_DIR is not set"
