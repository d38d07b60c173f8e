#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

download_mnist() { MNIST_URL=file://$1 cmake -DOUTPUT_DIRECTORY="$temp_directory/cache" -P "$SOURCE/cmake/DownloadMnist.cmake" 2>err; }

mkdir mirror
echo "<html>Not found</html>" >mirror/train-labels-idx1-ubyte.gz
if download_mnist "$temp_directory/mirror"; then fail "a corrupt file was accepted"; fi
assert_contains err "SHA-256 mismatch"
[[ -z $(ls -A cache) ]] || fail "a corrupt download was kept"
