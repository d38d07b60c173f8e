#!/usr/bin/env bash
# Every header builds after the macros of <windows.h> and Qt.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

{
  # Third-party headers are not under test, so they are included before the macros.
  grep -rhE '^#include <' "$SOURCE/include" | grep -vE 'mpi.h|arm_neon|(avx.*|fma)intrin' | sort -u |
    sed -E 's/#include (<.*>).*/#if __has_include(\1)\n#include \1\n#endif/'
  for word in near far pascal cdecl emit slots IN OUT OPTIONAL CONST; do echo "#define $word"; done
  echo '#define small char
#define hyper long
#define interface struct
#define signals public
#define forever for (;;)
#define foreach(a, b) for (a : b)
#define min(a, b) (a < b ? a : b)
#define max(a, b) (a < b ? b : a)'
  for header in "$SOURCE"/include/ffwd/*.hpp; do [[ $header == */mpi.hpp ]] || echo "#include \"$header\""; done
} >macros.cpp
CPATH=$EIGEN "$CXX" -std=c++23 -fsyntax-only -I "$SOURCE/include" macros.cpp
