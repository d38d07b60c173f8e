#!/usr/bin/env bash
# Builds tests/package, as a consumer project, with each supported integration method.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

cp -r "$SOURCE/tests/package" consumer
configure_consumer() { cmake -S consumer -B "$1" "${@:2}" >log 2>&1; }
assert_builds() {
  { configure_consumer "$@" && cmake --build "$1" >>log 2>&1 && "$1/consumer"; } || fail "$(cat log)"
  [[ -z $(find "$1" -name 'ffwd-mnist*' -o -name 'ffwd-tests*') ]] || fail "the consumer has ffwd's programs among its targets"
}

cpack --config "$BUILD/CPackConfig.cmake" -B archive >log
mkdir prefix && tar -xf archive/*.tar.gz -C prefix --strip-components 1
prefix/bin/ffwd-mnist --help >log
assert_builds installed -DCMAKE_PREFIX_PATH="$temp_directory/prefix" -DFFWD_VERSION=0.3 -DFFWD_TARGET=compiled -DFFWD_COMPILED_FLAGS=-O0 \
  -DCMAKE_CXX_FLAGS="-DFFWD_ISA_LIST=baseline -DFFWD_COMPILED_FLOAT_ONLY"

if configure_consumer no-zlib -DCMAKE_PREFIX_PATH="$temp_directory/prefix" -DCMAKE_DISABLE_FIND_PACKAGE_ZLIB=ON; then
  fail "a component was found without its dependency"
fi
assert_contains log "ffwd::mnist needs ZLIB"

if configure_consumer old-version -DCMAKE_PREFIX_PATH="$temp_directory/prefix" -DFFWD_VERSION=0.1 -DFFWD_TARGET=ffwd; then
  fail "a request for version 0.1 accepted a later minor version"
fi
assert_contains log 'requested version "0.1"'

cmake -S "$SOURCE" -B no-utf8proc -DFFWD_BUILD_TESTS=OFF -DCMAKE_DISABLE_FIND_PACKAGE_Utf8proc=ON >log
if cmake --build no-utf8proc --target ffwd-tabular >log 2>&1; then fail "ffwd-tabular was built without utf8proc"; fi
assert_contains log "ffwd::table needs Utf8proc"

# FetchContent ends in add_subdirectory, so this covers both.
mkdir repository && cp -r "$SOURCE"/{CMakeLists.txt,cmake,include,src} repository
git -C repository init -q -b main && git -C repository add .
git -C repository -c user.name=test -c user.email=test@localhost commit -qm ffwd
assert_builds fetched -DFFWD_GIT="file://$temp_directory/repository" -DFFWD_TARGET=ffwd
cmake --build fetched --target help >targets
assert_contains targets ffwd_compiled

# The library has no -march, and exchanges no Eigen object. Files that do have to agree on Eigen's alignment.
compile() { CPATH=$EIGEN "$CXX" -std=c++23 -DFFWD_COMPILED ${ISA_LIST:+"-DFFWD_ISA_LIST=$ISA_LIST"} -I "$SOURCE/include" -c "$@"; }
link() { "$CXX" "$@" "$BUILD/libffwd_compiled.a" -pthread -lz -o mixed; }
compile -DEIGEN_MAX_ALIGN_BYTES=64 consumer/main.cpp
compile consumer/elsewhere.cpp
printf '#include <ffwd/ffwd.hpp>\nfloat predict(const ffwd::Network<float>& net) { return net.feedforward(Eigen::Vector2f(0, 1))[0]; }\n' >predict.cpp
compile predict.cpp
if link main.o elsewhere.o predict.o 2>log; then fail "files of different alignments were linked"; fi
assert_contains log "define_EIGEN_MAX_ALIGN_BYTES_as_64"
link main.o elsewhere.o
./mixed
