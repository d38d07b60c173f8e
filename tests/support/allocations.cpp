#include "support/allocations.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {
std::atomic<std::size_t> allocation_count;
std::atomic<std::size_t> allocated_bytes;
std::atomic<std::size_t> freed_count;
std::atomic<std::size_t> freed_bytes;

std::atomic<std::size_t> failing_count;  // the value of allocation_count that fails; 0 for none

// Returns whether the allocation may succeed.
bool record_allocation(std::size_t size) {
  allocated_bytes += size;
  return ++allocation_count != failing_count;
}

}  // namespace

#ifdef FFWD_WRAP_MALLOC
// NOLINTBEGIN: the linker chooses these names.
extern "C" void* __real_malloc(std::size_t size);
extern "C" void* __wrap_malloc(std::size_t size) {
  return record_allocation(size) ? __real_malloc(size) : nullptr;
}
// NOLINTEND
#endif

[[gnu::noinline]] void* operator new(std::size_t size) {
#ifndef FFWD_WRAP_MALLOC
  if (!record_allocation(size)) throw std::bad_alloc();
#endif
  if (void* const memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t size, std::align_val_t alignment) {
  const auto bytes = static_cast<std::size_t>(alignment);
  void* const memory = record_allocation(size)
                           ? std::aligned_alloc(bytes, (size + bytes - 1) / bytes * bytes)
                           : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new[](std::size_t size) { return operator new(size); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return std::malloc(size); }
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  freed_count += memory == nullptr ? 0 : 1;
  std::free(memory);
}
void operator delete(void* memory, std::size_t size) noexcept {
  freed_bytes += size;
  operator delete(memory);
}
void operator delete(void* memory, std::align_val_t) noexcept { operator delete(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  operator delete(memory);
}
void operator delete[](void* memory) noexcept { operator delete(memory); }
void operator delete[](void* memory, std::size_t) noexcept { operator delete(memory); }

test::Allocations test::count_allocations(const std::function<void()>& run) {
  const Allocations before{allocation_count, allocated_bytes, freed_count, freed_bytes};
  run();
  return {allocation_count - before.count, allocated_bytes - before.bytes,
          freed_count - before.freed, freed_bytes - before.freed_bytes};
}

bool test::run_with_allocation_failure(std::size_t index, const std::function<void()>& run) {
  struct Reset {
    ~Reset() { failing_count = 0; }
  } const reset;
  failing_count = allocation_count + index + 1;
  try {
    run();
  } catch (const std::bad_alloc&) {
    return true;
  }
  return allocation_count >= failing_count;
}
