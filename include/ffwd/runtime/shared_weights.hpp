// Copy-on-write weights. A write allocates nothing: each copy reserves memory for its own weights,
// and leaves it untouched until it is needed.
#pragma once

#include <atomic>
#include <memory>

#include "ffwd/core/buffer.hpp"

namespace ffwd::detail {

template <class S>
class SharedWeights {
 public:
  explicit SharedWeights(Index size) : pool_(new Pool{size}), entry_(pool_->add(1)) {}

  SharedWeights(const SharedWeights& other) : pool_(other.pool_), entry_(other.entry_) {
    if (pool_.use_count() > pool_->entry_count) pool_->add(0);
    ++entry_->user_count;
  }

  SharedWeights& operator=(const SharedWeights&) = delete;
  ~SharedWeights() { --entry_->user_count; }

  S* data() const { return entry_->values.data(); }

  // Returns memory that no other copy reads. Its values are unspecified. There are as many entries
  // as copies, so if this one is shared, another is free.
  S* detach() {
    for (Entry* next = pool_->first; entry_->user_count > 1;
         next = next->next == nullptr ? pool_->first.load() : next->next) {
      if (int expected = 0; next->user_count.compare_exchange_strong(expected, 1))
        --std::exchange(entry_, next)->user_count;
    }
    return data();
  }

 private:
  struct Entry {
    Buffer<S> values;
    std::atomic<int> user_count;
    Entry* next;
  };

  struct Pool {
    Index size;
    std::atomic<Entry*> first = nullptr;
    std::atomic<long> entry_count = 0;

    ~Pool() {
      for (Entry* entry = first; entry != nullptr;) delete std::exchange(entry, entry->next);
    }

    Entry* add(int user_count) {
      auto* const entry = new Entry{Buffer<S>(size), user_count, first};
      while (!first.compare_exchange_weak(entry->next, entry)) continue;
      ++entry_count;
      return entry;
    }
  };

  std::shared_ptr<Pool> pool_;
  Entry* entry_;
};

}  // namespace ffwd::detail
