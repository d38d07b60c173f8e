// Caches that many threads may use at once. A thread that finds one busy proceeds without it.
#pragma once

#include <array>
#include <atomic>
#include <memory>

namespace ffwd::detail {

// Sets `flag` for its lifetime, unless another TryLock has set it. It never blocks.
class TryLock {
 public:
  explicit TryLock(std::atomic_flag& flag)
      : flag_(flag), owns_lock_(!flag.test_and_set(std::memory_order_acquire)) {}
  TryLock(const TryLock&) = delete;
  TryLock& operator=(const TryLock&) = delete;
  ~TryLock() {
    if (owns_lock_) flag_.clear(std::memory_order_release);
  }

  explicit operator bool() const { return owns_lock_; }

 private:
  std::atomic_flag& flag_;
  bool owns_lock_;
};

// Remembers one shared object, without keeping it alive. A copy starts empty, and an assignment
// changes nothing.
template <class T>
class WeakCache {
 public:
  WeakCache() = default;
  WeakCache(const WeakCache& /*other*/) noexcept {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  WeakCache& operator=(const WeakCache& /*other*/) noexcept { return *this; }
  ~WeakCache() = default;

  // Returns the cached object if it is alive and is_current(object), and otherwise make().
  template <class IsCurrent, class Make>
  std::shared_ptr<T> get(const IsCurrent& is_current, const Make& make) {
    const TryLock lock(is_busy_);
    std::shared_ptr<T> object = lock ? cached_.lock() : nullptr;
    if (!object || !is_current(*object)) object = make();
    if (lock) cached_ = object;
    return object;
  }

 private:
  std::atomic_flag is_busy_;
  std::weak_ptr<T> cached_;
};

// Keeps a few objects that are no longer in use, so that their memory can be reused.
template <class T>
class ObjectPool {
 public:
  // Returns the most recently released object, or else a new one.
  std::shared_ptr<T> acquire() {
    if (const TryLock lock(is_busy_); lock && count_ > 0) return std::move(objects_[--count_]);
    return std::make_shared<T>();
  }

  void release(std::shared_ptr<T> object) noexcept {
    if (const TryLock lock(is_busy_); lock && count_ < objects_.size())
      objects_[count_++] = std::move(object);
  }

 private:
  std::atomic_flag is_busy_;
  std::array<std::shared_ptr<T>, 8> objects_;
  std::size_t count_ = 0;
};

}  // namespace ffwd::detail
