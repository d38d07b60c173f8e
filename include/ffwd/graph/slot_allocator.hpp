// Assigns workspace memory to slots, and reuses it once they are dead.
#pragma once

#include <cassert>

#include "ffwd/core/list.hpp"
#include "ffwd/graph/frame.hpp"

namespace ffwd::detail {

// It counts references: a slot is dead, at this point of the plan, when none is left.
class SlotAllocator {
 public:
  // Returns a slot of `size` elements with one reference. The smallest free region that fits is
  // reused, and among equals the most recently freed, which is likeliest to be in the cache.
  FFWD_COLD Slot allocate(Index size) {
    Index best = -1;
    for (Index i = 0; i < free_ids_.count(); ++i) {
      const Index free_size = regions_[free_ids_[i]].size;
      if (free_size >= size && (best < 0 || free_size <= regions_[free_ids_[best]].size)) best = i;
    }
    Index id = regions_.count();
    if (best < 0) {
      regions_.push_back({total_size_, size, 0});
      total_size_ += size;
    } else {
      id = std::exchange(free_ids_[best], free_ids_.back());
      free_ids_.pop_back();
    }
    regions_[id].reference_count = 1;
    return {.offset = regions_[id].offset, .id = static_cast<int>(id)};
  }

  void retain(const Slot& slot) { ++regions_[slot.id].reference_count; }

  FFWD_COLD void release(const Slot& slot) {
    assert(regions_[slot.id].reference_count > 0);
    if (reuses_memory_ && --regions_[slot.id].reference_count == 0) free_ids_.push_back(slot.id);
  }

  bool has_single_reference(const Slot& slot) const {
    return reuses_memory_ && regions_[slot.id].reference_count == 1;
  }

  // For a plan whose phases may run in any order.
  void disable_reuse() { reuses_memory_ = false; }

  Index total_size() const { return total_size_; }

 private:
  struct Region {
    Index offset, size, reference_count;
  };

  List<Region> regions_;
  List<Index> free_ids_;
  Index total_size_ = 0;
  bool reuses_memory_ = true;
};

}  // namespace ffwd::detail
