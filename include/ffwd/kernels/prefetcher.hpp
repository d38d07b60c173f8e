// Software prefetching that is interleaved with computation.
#pragma once

#include <cstdint>

#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

// Prefetches the rows that are needed next, a few cache lines in each call from a kernel's loop.
// Prefetching them all at once would stall as long as the misses would.
class Prefetcher {
 public:
  // Sets `line_pairs_per_call_` so that `rows` is fully prefetched in as many prefetch() calls as
  // followed the previous set_target(). The row order must stay valid until the next set_target().
  template <class S>
  void set_target(const RowGatherView<S>& rows) {
    row_count_ = rows.matrix.col_stride == 1 ? rows.rows : 0;
    row_ = next_address_ = end_address_ = line_pairs_per_call_ = 0;
    if (row_count_ > 0 && call_count_ > 0) {
      data_ = reinterpret_cast<std::intptr_t>(rows.matrix.data);
      stride_bytes_ = rows.matrix.row_stride * Index{sizeof(S)};
      row_bytes_ = rows.cols * Index{sizeof(S)};
      order_ = rows.order;
      const Index line_pairs = row_count_ * divide_up(row_bytes_ + 48, 128);  // if misaligned
      line_pairs_per_call_ = min_index(divide_up(line_pairs, call_count_), 16);
      // A prefetch that misses the TLB stalls, but adjacent ones share that stall. So the pages of
      // long, shuffled rows are all looked up here.
      for (Index row = 0; order_ != nullptr && row_bytes_ > 256 && row < row_count_; ++row) {
        FFWD_PREFETCH(rows.row(row));
        FFWD_PREFETCH(rows.row(row) + rows.cols - 1);
      }
    }
    call_count_ = 0;
  }

  // Fetches two cache lines at a time, which may extend past the row.
  FFWD_INLINE void prefetch() {
    ++call_count_;
    for (Index i = 0; i < line_pairs_per_call_; ++i, next_address_ += 128) {
      if (next_address_ >= end_address_) {
        if (row_ == row_count_) return;
        const Index start = data_ + (order_ == nullptr ? row_ : order_[row_]) * stride_bytes_;
        ++row_;
        next_address_ = start & ~Index{63};
        end_address_ = start + row_bytes_;
      }
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const auto* const address = reinterpret_cast<const char*>(next_address_);
      FFWD_PREFETCH(address);
      FFWD_PREFETCH(address + 64);
    }
  }

 private:
  Index call_count_ = 0;
  Index line_pairs_per_call_ = 0;
  std::intptr_t data_ = 0;
  const std::uint32_t* order_ = nullptr;
  Index stride_bytes_ = 0;
  Index row_bytes_ = 0;
  Index row_ = 0;
  Index row_count_ = 0;
  std::intptr_t next_address_ = 0;
  std::intptr_t end_address_ = 0;
};

// One thread's temporary memory. It is aligned so that two threads share no pair of cache lines.
template <class S>
struct alignas(128) ThreadScratch {
  S* memory = nullptr;
  Prefetcher samples;  // the next batch
  Prefetcher weights;  // the next block of a GEMM's b
};

}  // namespace ffwd::detail
