// An input of the network that an embedding reads as an index.
#pragma once

#include "ffwd/core/error.hpp"
#include "ffwd/core/index.hpp"
#include "ffwd/core/scalar.hpp"

namespace ffwd::detail {

struct IndexInput {
  Index column;
  Index row_count;  // of the table
};

template <class S>
bool is_valid_index(S value, Index row_count) {
  return is_finite(value) && value >= 0 && value < static_cast<S>(row_count) &&
         static_cast<S>(static_cast<int>(value)) == value;
}

[[noreturn]] FFWD_COLD inline void throw_invalid_index(Index sample, const FormatArg& value,
                                                       Index row_count) {
  throw_error({"sample ", sample, " has the Embedding index ", value,
               "; expected a whole number from 0 to ", row_count - 1});
}

}  // namespace ffwd::detail
