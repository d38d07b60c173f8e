// Cache-line-aligned storage for the kernels.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "ffwd/core/index.hpp"
#include "ffwd/core/system/huge_pages.hpp"

namespace ffwd::detail {

// An array that is aligned to a cache line, and followed by one cache line of padding so that a
// kernel may access a whole SIMD pack at its end. Eigen's allocator is unsuitable, because its
// alignment depends on each source file's compiler flags.
template <class T>
class Buffer {
 public:
  Buffer() = default;

  // Leaves the elements uninitialized.
  explicit Buffer(Index size)
      : memory_(new T[get_padded_bytes(size + cache_line_elements<T>) / sizeof(T)]),
        data_(memory_ + (-reinterpret_cast<std::uintptr_t>(memory_) % 64) / sizeof(T)),
        size_(size) {
    prefer_huge_pages(memory_, get_padded_bytes(size));
  }

  static Buffer zeros(Index size) {
    Buffer buffer(size);
    std::memset(buffer.data(), 0, get_padded_bytes(size));
    return buffer;
  }

  Buffer(const Buffer& other) { *this = other; }
  Buffer(Buffer&& other) noexcept { swap(other); }
  ~Buffer() { delete[] memory_; }

  // Does not reallocate if the sizes are equal.
  Buffer& operator=(const Buffer& other) {
    if (this == &other) return *this;
    if (size_ != other.size_) *this = Buffer(other.size_);
    if (size_ > 0) std::memcpy(data(), other.data(), get_padded_bytes(size_));
    return *this;
  }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }

  // Grows to at least `size` elements. A reallocation discards the contents.
  T* reserve(Index size) {
    if (size > size_) *this = Buffer(size);
    return data();
  }

  T* data() const { return data_; }
  Index size() const { return size_; }

 private:
  static std::size_t get_padded_bytes(Index size) {
    return static_cast<std::size_t>(size + cache_line_elements<T>) * sizeof(T);
  }

  void swap(Buffer& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  T* memory_ = nullptr;
  T* data_ = nullptr;  // the first aligned address in memory_
  Index size_ = 0;
};

}  // namespace ffwd::detail
