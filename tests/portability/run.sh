#!/usr/bin/env bash
# `./run portability [PATTERN]`: builds check.cpp for each platform whose name matches, and runs it.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/../programs/common.sh"

name_filter=${1:-}
# A cross-compiler must not see the rest of /usr/include.
mkdir libraries && ln -s /usr/include/{eigen3/Eigen,nlohmann,protozero} /usr/x86_64-w64-mingw32/{include/z{conf,lib}.h,lib/libz.a} libraries
flags=(-std=c++23 -O2 -Wall -Wextra -Werror -pthread -I "$SOURCE/include" -I "$SOURCE/tests" -I "$SOURCE/examples" -isystem libraries)
export WINEPREFIX=$temp_directory/wine WINEDEBUG=-all

# check_platform NAME KERNELS RUNNER COMPILER [FLAGS...]
check_platform() {
  [[ $1 =~ $name_filter ]] || return 0
  local program
  program=$(md5sum <<<"${*:4}" | cut -c1-8).exe
  [[ -f $program ]] || "$4" "${flags[@]}" "${@:5}" "$SOURCE/tests/portability/check.cpp" -o "$program"
  $3 "./$program" >out 2>err || fail "$1: $(cat out err)"
  assert_contains out "kernels: ($2)"
  [[ -f seed ]] || grep -o 'seed[^[:cntrl:]]*' out >seed
  assert_contains out "$(cat seed)"
  echo "ok  $1"
}

# libc++ is linked statically, because Debian may pair its headers with an older shared library.
any_kernels="baseline|avx"
check_platform "x86 without AVX" baseline "qemu-x86_64 -cpu Nehalem" g++
check_platform "x86 with AVX2 alone" avx2 "qemu-x86_64 -cpu Haswell" g++
check_platform "AArch64" "baseline.*int8" qemu-aarch64 aarch64-conda-linux-gnu-g++ -static
check_platform "AArch64 without dot products" "baseline.*full" "qemu-aarch64 -cpu cortex-a53" aarch64-conda-linux-gnu-g++ -static
check_platform "Clang with libc++" "$any_kernels" "" clang++-22 -stdlib=libc++ -static-libstdc++
check_platform "MinGW" "$any_kernels" wine x86_64-w64-mingw32-g++ -static
check_platform "MinGW at -O0" "$any_kernels" wine x86_64-w64-mingw32-g++ -static -O0 -Wa,-mbig-obj
check_platform "no vector extensions" avx2 "qemu-x86_64 -cpu Haswell" g++ -DFFWD_NO_VECTOR_EXTENSIONS
check_platform "no vector extensions or AVX" baseline "qemu-x86_64 -cpu Nehalem" g++ -DFFWD_NO_VECTOR_EXTENSIONS
check_platform "no exceptions or RTTI" "$any_kernels" "" g++ -fno-exceptions -fno-rtti
check_platform "GCC with fast math" "$any_kernels" "" g++ -ffast-math
check_platform "Clang with fast math" "$any_kernels" "" clang++-22 -ffast-math

if [[ "MinGW with non-ASCII paths" =~ $name_filter ]]; then
  x86_64-w64-mingw32-g++ "${flags[@]}" -O1 -static "$SOURCE/tests/portability/paths.cpp" libraries/libz.a -o paths.exe
  printf '\r\n\x1A\n' | LC_ALL=C.UTF-8 wine ./paths.exe >out 2>err || fail "paths on Windows: $(cat out err)"
  echo "ok  MinGW with non-ASCII paths"
fi
if [[ "model files with libc++" =~ $name_filter ]]; then
  clang++-22 "${flags[@]}" -O0 -stdlib=libc++ -static-libstdc++ -DFFWD_COMPILED "$SOURCE/src/ffwd.cpp" "$SOURCE/tests/interop/bridge.cpp" -o bridge
  mkdir gcc_models clang_models && ffwd-bridge make gcc_models && ./bridge make clang_models
  # The order of a traced formula's statements is the compiler's order of evaluation.
  diff -r -x '*.h' -x 'layered_graph*' gcc_models clang_models
  echo "ok  model files with libc++"
fi
if [[ "Cortex-M4" =~ $name_filter ]]; then
  CORTEX_M=1 bash "$SOURCE/tests/programs/c_export.sh"
  echo "ok  Cortex-M4"
fi
