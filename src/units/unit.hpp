// What every translation unit of ffwd::compiled includes first. Files that define FFWD_COMPILED see
// only the declarations of what these units instantiate. No unit allocates or frees an Eigen
// object.
#pragma once

// A debug build of the program should not make the library slow. The CMake target sets -O2 itself.
#if defined(__GNUC__) && !defined(__clang__) && !defined(__OPTIMIZE__)
#pragma GCC optimize("O2", "inline")
#endif

#if !defined(FFWD_COMPILED)
#define FFWD_COMPILED
#endif

// NOLINTBEGIN(bugprone-macro-parentheses)
#if defined(FFWD_COMPILED_FLOAT_ONLY)
#define FFWD_INSTANTIATE(prefix, name) template prefix name<float>
#define FFWD_FOR_EACH_SCALAR(macro) macro(float)
#else
#define FFWD_INSTANTIATE(prefix, name) \
  template prefix name<float>;         \
  template prefix name<double>
#define FFWD_FOR_EACH_SCALAR(macro) \
  macro(float);                     \
  macro(double)
#endif
// NOLINTEND(bugprone-macro-parentheses)
