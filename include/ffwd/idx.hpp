// The IDX format, in which MNIST is published. Needs zlib.
#pragma once

#include <filesystem>

#include "ffwd/data/matrix.hpp"
#include "ffwd/io/gzip_file.hpp"
#include "ffwd/io/mnist/idx_file.hpp"

namespace ffwd {

/// Reads an IDX file, which may be gzipped. Each entry along its first dimension becomes a column.
template <std::floating_point S>
Matrix<S> read_idx(const std::filesystem::path& path) {
  detail::GzipFile file(path);
  const detail::RawArray array = detail::read_idx_array(file);
  Matrix<S> values = detail::allocate_large_matrix<S>(array.feature_count, array.sample_count);
  detail::decode_array(array, values.data());
  return values;
}

}  // namespace ffwd
