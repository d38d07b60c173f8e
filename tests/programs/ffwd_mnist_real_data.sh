#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

[[ -n $mnist ]] || skip "MNIST_DIR is not set"
ffwd-mnist --data "$mnist" --recipe fast | awk 'END { exit !($4 >= 9810) }' || fail "the fast recipe scored below 9810"
pass_count=0
for seed in 0 1 2 3 4; do
  score=$(ffwd-mnist --data "$mnist" --seed $seed 2>err | awk 'END { print $4 }')
  ((score < 9450)) || pass_count=$((pass_count + 1))
  ((score > 9000)) || assert_contains err "digits? [0-9, ]+ (was|were) never learned.*--init auto"
done
((pass_count >= 3)) || fail "only $pass_count seeds of 5 reached 9450"
