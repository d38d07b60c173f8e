#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

[[ -n $mnist ]] || skip "MNIST_DIR is not set"
autoencoder "$mnist" 1 >out
awk '{ exit !($9 > 80 && $9 < 150) }' out || fail "$(cat out)"
[[ $(wc -l <samples.pgm) == $((280 * 280 + 1)) ]] || fail "samples.pgm is incomplete"
