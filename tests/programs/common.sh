# shellcheck shell=bash
# Sourced by each script: creates a temporary working directory, and defines assertions.
set -euo pipefail
PATH=$BUILD/bin:$PATH
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
cd "$temp_directory"

fail() { echo "FAILED: $*" >&2; exit 1; }

# CTest reports status 77 as a skip. Checks that may be skipped are in separate scripts.
skip() { echo "Skipped: $*"; exit 77; }

# assert_contains FILE PATTERN
assert_contains() { grep -Eq -- "$2" "$1" || fail "no /$2/ in: $(cat "$1")"; }

# assert_fails PATTERN COMMAND...: expects one matching line on standard error, and a status from 1 to 125.
assert_fails() {
  local status=0
  "${@:2}" >out 2>err || status=$?
  ((status > 0 && status < 126)) || fail "status $status from: ${*:2}"
  [[ $(wc -l <err) == 1 ]] || fail "expected one line on standard error: $(cat err)"
  assert_contains err "$1"
}

# The directories of real data, if available.
mnist=${MNIST_DIR:-${FFWD_TEST_DATA:+$FFWD_TEST_DATA/mnist}}
images=${mnist:-/usr/share/datasets/fashion-mnist}
