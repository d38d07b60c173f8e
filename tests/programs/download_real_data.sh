#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

[[ -f $mnist/t10k-images-idx3-ubyte.gz ]] || skip "MNIST_DIR does not hold the gzipped files"
download_mnist() { MNIST_URL=file://$1 cmake -DOUTPUT_DIRECTORY="$temp_directory/cache" -P "$SOURCE/cmake/DownloadMnist.cmake" 2>err; }

download_mnist "$mnist"
cmp cache/t10k-images-idx3-ubyte.gz "$mnist/t10k-images-idx3-ubyte.gz"
download_mnist "$temp_directory/missing" || fail "the cache was not used"
