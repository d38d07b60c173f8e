// MNIST, and the data sets that share its layout. Needs zlib.
#pragma once

#include <filesystem>

#include "ffwd/data/dataset.hpp"
#include "ffwd/idx.hpp"
#include "ffwd/io/mnist/mnist_reader.hpp"

namespace ffwd {

/// A data set in MNIST's layout. Each image is a column of pixels in [0, 1], in row-major order.
/// Targets are one-hot.
template <std::floating_point S>
struct Mnist {
  Dataset<S> train;  ///< The training split.
  Dataset<S> test;   ///< The test split.
};

/// Loads a directory of IDX files, or Nielsen's mnist.pkl.gz. If the directory holds several data
/// sets, `path` may be one file of the set to load. docs/mnist.md lists the layouts.
template <std::floating_point S>
Mnist<S> load_mnist(const std::filesystem::path& path) {
  Mnist<S> mnist;
  const auto allocate = [&](int split, Index pixel_count, Index image_count) {
    return ((split == 0 ? mnist.train : mnist.test).inputs =
                detail::allocate_large_matrix<S>(pixel_count, image_count))
        .data();
  };
  const detail::MnistReader<S> reader(path, detail::GzipFile::open, allocate);
  mnist.train.targets = one_hot<S>(reader.labels[0], reader.classes);
  mnist.test.targets = one_hot<S>(reader.labels[1], reader.classes);
  return mnist;
}

}  // namespace ffwd
