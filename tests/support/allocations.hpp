#pragma once

#include <cstddef>
#include <functional>

namespace test {

struct Allocations {
  std::size_t count = 0;
  std::size_t bytes = 0;
  std::size_t freed = 0;        // calls of operator delete
  std::size_t freed_bytes = 0;  // by its sized form alone
};

// Counts the calls of operator new in `run` and, where the linker can wrap malloc, Eigen's too.
Allocations count_allocations(const std::function<void()>& run);

// Calls `run`, and makes its allocation number `index` fail. Returns whether `run` reached that
// allocation, and catches the std::bad_alloc.
bool run_with_allocation_failure(std::size_t index, const std::function<void()>& run);

}  // namespace test
