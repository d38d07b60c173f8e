// Looks up the kernel of a built-in policy.
//
// A `Table` has a function `run<T>` of type `Pointer` for any T, and a tuple `BuiltIns`. A
// header-only program instantiates `run<T>` for the types that it names. With FFWD_COMPILED it
// links the built-in ones from src/units/, and instantiates only those of its own types.
#pragma once

#include <concepts>
#include <tuple>

namespace ffwd::detail {

// The index of T in a std::tuple of types, or -1.
template <class T, class Tuple>
inline constexpr int type_index = -1;

template <class T, class... Types>
inline constexpr int type_index<T, std::tuple<Types...>> = [] {
  int index = 0;
  return ((++index, std::same_as<T, Types>) || ...) ? index - 1 : -1;
}();

#if defined(FFWD_COMPILED)
constexpr bool is_compiled = true;
#else
constexpr bool is_compiled = false;
#endif

template <class Table>
Table::Pointer find_compiled_kernel_selector(int index);

template <class Table, class T>
Table::Pointer find_kernel_selector() {
  if constexpr (is_compiled && type_index<T, typename Table::BuiltIns> >= 0) {
    return find_compiled_kernel_selector<Table>(type_index<T, typename Table::BuiltIns>);
  } else {
    return &Table::template run<T>;
  }
}

}  // namespace ffwd::detail
