#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

regression >out
assert_contains out "gradient"
awk '/^largest error/ { error[n++] = $3 + 0; squares[m++] = $NF }
     END { exit !(n == 2 && error[0] < 0.01 && squares[1] < squares[0]) }' out || fail "$(cat out)"

custom_policies >out
awk '/^quadratic/ { plain = $3 } /^Cauchy/ { robust = $3 } END { exit !(robust > 0 && robust < plain / 4) }' out || fail "$(cat out)"

surrogate >out
awk '/^Held-out/ { error = $3 } /^Best/ { angle = $3 } END { exit !(error > 0 && error < 0.05 && angle > 38 && angle < 43) }' out || fail "$(cat out)"

muon >out
awk '{ error[$1] = $3 } END { exit !(error["Muon"] > 0 && error["Muon"] < 0.02 && error["soap"] < error["adam"]) }' out || fail "$(cat out)"

pendulum >out || fail "$(cat out)"
potential >out || fail "$(cat out)"
deep_onet >out || fail "$(cat out)"
burgers burgers.svg 1e-5 >out || fail "$(cat out)"
[[ $(grep -c polyline burgers.svg) == 10 ]] || fail "burgers.svg lacks its curves"
inverse >out || fail "$(cat out)"
[[ $(grep -c '<circle' inverse.svg) == 200 ]] || fail "inverse.svg lacks its observations"
