// Reads an MNIST-like data set into memory that the caller provides.
#pragma once

#include <vector>

#include "ffwd/core/function_ref.hpp"
#include "ffwd/io/byte_reader.hpp"

namespace ffwd::detail {

template <class S>
struct MnistReader {
  // allocate(split, pixel_count, image_count) returns memory for the images of split 0 (training)
  // or 1 (test).
  using Allocate = FunctionRef<S*(int, Index, Index)>;

  std::vector<int> labels[2];
  Index classes = 0;

  MnistReader(const std::filesystem::path& path, OpenReader open, const Allocate& allocate);
};

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/io/mnist/mnist_reader_impl.hpp"
#endif
