// The plans that have been built for one graph. Many threads may use it at once, without a lock.
#pragma once

#include <atomic>

#include "ffwd/core/function_ref.hpp"
#include "ffwd/core/object_caches.hpp"
#include "ffwd/runtime/execution_plan.hpp"

namespace ffwd::detail {

// What distinguishes the plans in one cache. Whatever else they depend on is constant for that
// cache.
struct PlanKey {
  Index rows;
  std::uint32_t variant;    // is defined by the cache's user
  std::uint32_t scaling;    // from Model::get_scaling_key()
  std::uint64_t heads = 0;  // MultiHeadCost::plan_key

  bool operator==(const PlanKey&) const = default;
};

template <class S>
class Workspace;

template <class S>
class PlanCache {
 public:
  ObjectPool<Workspace<S>> workspaces;  // of destroyed tapes

  PlanCache() = default;
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache() { clear(); }

  // The plan stays valid until clear().
  template <class Make>
  FFWD_INLINE const ExecutionPlan<S>& get(const PlanKey& key, const Make& make) {
    for (const Entry* entry = first_.load(std::memory_order_acquire); entry != nullptr;
         entry = entry->next) {
      if (entry->key == key) return *entry->plan;
    }
    return add(key, make);
  }

  FFWD_COLD void clear() {
    for (Entry* entry = first_.exchange(nullptr); entry != nullptr;)
      delete std::exchange(entry, entry->next);
  }

 private:
  struct Entry {
    PlanKey key;
    PlanPointer<S> plan;
    Entry* next;
  };

  // Two threads may both add a plan for one key, which does no harm.
  FFWD_COLD const ExecutionPlan<S>& add(const PlanKey& key,
                                        const FunctionRef<PlanPointer<S>()>& make) {
    auto* const entry = new Entry{key, make(), first_.load()};
    while (!first_.compare_exchange_weak(entry->next, entry)) continue;
    return *entry->plan;
  }

  std::atomic<Entry*> first_ = nullptr;
};

}  // namespace ffwd::detail
