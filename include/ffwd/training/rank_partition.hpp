// How the samples are distributed over the ranks, and what each rank contributes to a batch.
#pragma once

#include "ffwd/core/collective.hpp"
#include "ffwd/core/error.hpp"
#include "ffwd/core/list.hpp"

namespace ffwd::detail {

// One rank's part of a batch.
struct BatchPart {
  Index first = 0;  // among the rank's own samples
  Index size = 0;
  Index sample_offset = 0;  // in the whole batch
  Index total_size = 0;     // of the whole batch
};

class RankPartition {
 public:
  // Tells the other ranks how many samples this one holds.
  template <class S>
  void exchange_sizes(Index local_size, Collective<S>& ranks) {
    total_size_ = local_size;
    if (ranks.size() > 1) [[unlikely]]
      gather_sizes(local_size, ranks);
    if (total_size_ == 0) throw_error({"the data has no samples"});
  }

  Index total_size() const { return total_size_; }

  // The batch from `begin` to `end` of the total. Each rank contributes in proportion to what it
  // holds.
  BatchPart get_part(Index begin, Index end) const {
    if (sizes_.empty()) return {begin, end - begin, 0, end - begin};
    BatchPart local;
    for (Index i = 0; i < sizes_.count(); ++i) {
      const auto count_used = [&](Index processed_count) {
        return static_cast<Index>(static_cast<double>(processed_count) /
                                      static_cast<double>(total_size_) * sizes_[i] +
                                  1e-6);
      };
      const Index size = count_used(end) - count_used(begin);
      if (i == rank_) local = {count_used(begin), size, local.total_size, local.total_size};
      local.total_size += size;
    }
    return local;
  }

 private:
  template <class S>
  FFWD_NOINLINE void gather_sizes(Index local_size, Collective<S>& ranks) {
    rank_ = ranks.rank();
    sizes_.assign(static_cast<std::size_t>(ranks.size()), 0);
    sizes_[rank_] = static_cast<double>(local_size);
    ranks.sum(sizes_);
    total_size_ = 0;
    for (const double size : sizes_) total_size_ += static_cast<Index>(size);
  }

  List<double> sizes_;  // of each rank, if there are several
  Index rank_ = 0;
  Index total_size_ = 0;
};

}  // namespace ffwd::detail
