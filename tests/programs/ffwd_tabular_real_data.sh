#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

# Every fifth row is held out. The thresholds are a little below the figures in docs/performance.md.
[[ -n ${FFWD_TEST_DATA:-} ]] || skip "FFWD_TEST_DATA is not set"
assert_min_accuracy() {
  local file=$FFWD_TEST_DATA/tables/$1
  awk 'NR == 1 || (NR - 1) % 5' "$file" >train.csv
  awk 'NR == 1 || (NR - 1) % 5 == 0' "$file" >test.csv
  ffwd-tabular train train.csv --target "$2" --model model >out 2>err
  ffwd-tabular predict model test.csv | cut -d, -f1 | paste -d, - <(cut -d, -f"$2" test.csv | tr -d '"') |
    awk -F, -v min_accuracy="$3" 'NR > 1 { correct += $1 == $2 } END { exit correct < min_accuracy * (NR - 1) }' || fail "$1 scores below $3"
}
assert_min_accuracy penguins.csv 1 0.97
assert_min_accuracy titanic.csv 2 0.76
assert_min_accuracy letterdata.csv 1 0.96
