#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

awk 'BEGIN { print "x,<b>,y,z"; for (i = 0; i < 200; i++) print i * 37 % 101 "," i % 2 "," i * 37 % 101 % 4 "," i * 37 % 101 + 50 * (i % 2) }' >data.csv
gzip -k data.csv
ffwd-tabular train data.csv.gz --target y --model model --effort 0.1 --report page.html >out 2>err
assert_contains out "the target is read as (classes|a number): .*--task"
assert_contains out "Saved the model as model"
if grep -q "<b>" page.html; then fail "a column name was not HTML-escaped"; fi
ffwd-tabular train data.csv --target z,1 --ignore y --model model --effort 0.1 >out 2>err
ffwd-tabular predict model data.csv >out
assert_contains out '^predicted z,predicted x$'
[[ $(wc -l <out) == 201 ]] || fail "expected one output line per row"

cp model before
assert_fails "no column 'w'" ffwd-tabular train data.csv --target w --model model
assert_fails "overwritten" ffwd-tabular train data.csv --target y --model data.csv
assert_fails "cannot load" ffwd-tabular predict data.csv model
cmp model before

# The extension chooses the format, and a leading zero does not make a number octal.
faults=$SOURCE/tests/faults
ffwd-tabular train "$faults/tables/houses.csv" --target price --model houses.onnx --effort 0.1 --seed 010 2>err | grep -v Saved >padded
ffwd-tabular train "$faults/tables/houses.csv" --target price --model houses --effort 0.1 --seed 10 2>err | grep -v Saved | cmp - padded
ffwd-convert houses converted.onnx
cmp houses.onnx converted.onnx
assert_fails "cannot be loaded" ffwd-tabular train data.csv --target y --model model.h

for model in houses houses.onnx; do
  ffwd-tabular predict $model "$faults/tables/blank_new.csv" >$model.out 2>err
  [[ $(wc -l <$model.out) == 4 ]] || fail "expected one output line per row"
  assert_contains err "empty rows .* line 3"
done
paste houses.out houses.onnx.out | awk 'NR > 1 && ($1 - $2) ^ 2 > 1e-4 { exit 1 }' || fail "the formats predict differently"

assert_fails "not gzip data" ffwd-tabular train "$faults/lost_rows.csv.gz" --target 1 --model model
cat data.csv.gz data.csv >appended.gz
assert_fails "not gzip data" ffwd-tabular predict model appended.gz

# Standard input, formula escaping in copied columns, and scores for classes.
printf 'id,area,rooms\n=1+1,80,3\n' | ffwd-tabular predict houses - --keep id --interval 0.9 >out
assert_contains out "^'=1\+1,[0-9.]+,[0-9.]+,[0-9.]+$"
ffwd-convert houses houses.h
assert_contains houses.h '"rooms",'
assert_contains houses.h 'houses_output_name'
ffwd-tabular train - --target region --model regions --effort 0.2 <"$faults/tables/region_na.csv" >out
ffwd-tabular score regions "$faults/tables/region_na.csv" >out
assert_contains out "AUC: (0.9|1)"
assert_contains out "NA: 33.3% of the rows, recall [0-9.]+% \([0-9]+ of 20 found\)"
assert_fails "it is a classifier" ffwd-tabular predict regions "$faults/tables/region_na.csv" --interval 0.9
ffwd-tabular train "$faults/tables/sqft.csv" --target price --model sqft --effort 0.1 --report page.html >out
if grep -E '[0-9]e\+0' out page.html; then fail "a price has an exponent"; fi
grep -q "<table" page.html || fail "the report has no table"
grep -q "class=diagonal" page.html || fail "the scatter plot has no diagonal"

# The flags for what cannot be inferred.
{ echo "1 2 3"; sed 's/,/:/g' "$faults/tables/engineering/sentinel.csv"; } >colons.txt
assert_fails "line 3, y: -9999 .*--missing=-9999" ffwd-tabular train colons.txt --target y --model line --separator : --skip 1
ffwd-tabular train colons.txt --target y --model line --separator : --skip 1 --missing -9999 --effort 0.1 --threads 1 >out
assert_contains out "recipe: linear"
ffwd-tabular score line colons.txt --separator : --skip 1 >out
assert_contains out "^192 rows"
assert_fails "expected one ASCII character" ffwd-tabular score line colons.txt --separator ::

# An export of a model from 0.2 gets the offset that only its note held.
ffwd-convert "$SOURCE/tests/recorded/v2-table.safetensors" v2.onnx >out
ffwd-tabular predict v2.onnx "$SOURCE/tests/recorded/v2-table-rows.csv" 2>err |
  paste -d, - "$SOURCE/tests/recorded/v2-table-predictions.csv" |
  awk -F, 'NR > 1 && ($1 - $2) ^ 2 < 1e-6 { ++count } END { exit count != 4 }' || fail "the export predicts differently"
ffwd-convert "$SOURCE/tests/recorded/v2-table.safetensors" v2.h >out
assert_contains v2.h 'v2_predict\(const double'

version=$(sed -n 's/^#define FFWD_VERSION_[A-Z]* //p' "$SOURCE/include/ffwd/version.hpp" | paste -sd.)
for program in ffwd-tabular ffwd-convert ffwd-mnist; do
  [[ $($program --version) == "$program $version" ]] || fail "$program --version is not $version"
  $program --help >out
  assert_contains out "^ *$program [-a-z]"
done
