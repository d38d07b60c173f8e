#pragma once

#include <cmath>
#include <span>

#include "ffwd/io/mnist/idx_file.hpp"
#include "ffwd/io/mnist/mnist_files.hpp"
#include "ffwd/io/mnist/mnist_reader.hpp"
#include "ffwd/io/numpy/numpy_pickle.hpp"

namespace ffwd::detail {

// The images and integer labels of one split.
template <class S>
struct LabeledImages {
  S* images;
  Index pixels;  // per image
  std::vector<int> labels;
};

// Concatenates `arrays`, which alternate between images and labels.
template <class S>
FFWD_COLD LabeledImages<S> concatenate_pairs(std::span<const RawArray> arrays,
                                             const std::string& source,
                                             const FunctionRef<S*(Index, Index)>& allocate) {
  constexpr int max_class_count = 256;
  Index sample_count = 0;
  for (std::size_t i = 0; i < arrays.size(); i += 2) {
    if (arrays[i].sample_count != arrays[i + 1].sample_count)
      throw_error({source, ": ", arrays[i].sample_count, " images but ", arrays[i + 1].sample_count,
                   " labels"});
    if (arrays[i].feature_count != arrays[0].feature_count)
      throw_error({source, ": images have ", arrays[i].feature_count, " pixels; expected ",
                   arrays[0].feature_count, ", as in the first array"});
    // QMNIST has eight numbers for each label, with the class first.
    if (arrays[i + 1].feature_count > 8)
      throw_error({source, ": the labels have ", arrays[i + 1].feature_count,
                   " values each; expected at most 8"});
    sample_count += arrays[i].sample_count;
  }
  LabeledImages<S> result{
      allocate(arrays[0].feature_count, sample_count), arrays[0].feature_count, {}};
  for (std::size_t i = 0; i < arrays.size(); i += 2) {
    const bool has_byte_pixels = arrays[i].element_type == ElementType::u8;
    S* const pixels = result.images + std::ssize(result.labels) * result.pixels;
    decode_array<S>(arrays[i], pixels, has_byte_pixels ? 255 : 1);
    for (Index k = 0; !has_byte_pixels && k < arrays[i].sample_count * arrays[i].feature_count;
         ++k) {
      if (!is_finite(pixels[k]) || pixels[k] < 0 || pixels[k] > 1)
        throw_error({source, ": a pixel is ", pixels[k],
                     "; expected a value in [0, 1], since the pixels are not bytes"});
    }
    std::vector<double> labels(
        static_cast<std::size_t>(arrays[i + 1].sample_count * arrays[i + 1].feature_count));
    decode_array(arrays[i + 1], labels.data());
    for (std::size_t k = 0; k < labels.size();
         k += static_cast<std::size_t>(arrays[i + 1].feature_count)) {
      if (!is_finite(labels[k]) || labels[k] < 0 || labels[k] >= max_class_count ||
          labels[k] != std::floor(labels[k])) {
        throw_error({source, ": a label is ", labels[k], "; expected an integer from 0 to ",
                     max_class_count - 1});
      }
      result.labels.push_back(static_cast<int>(labels[k]));
    }
  }
  return result;
}

// EMNIST stores its images transposed, and numbers its letters from 1.
template <class S>
void normalize_emnist(LabeledImages<S>& split, bool is_letters) {
  constexpr Index image_width = 28;
  for (Index i = 0; split.pixels == image_width * image_width && i < std::ssize(split.labels);
       ++i) {
    S* const image = split.images + i * image_width * image_width;
    for (Index row = 0; row < image_width; ++row) {
      for (Index col = 0; col < row; ++col)
        std::swap(image[row * image_width + col], image[col * image_width + row]);
    }
  }
  for (int& label : split.labels) label -= is_letters ? 1 : 0;
}

template <class S>
FFWD_COLD MnistReader<S>::MnistReader(const std::filesystem::path& path, OpenReader open,
                                      const Allocate& allocate) {
  const MnistFiles files = find_mnist_files(path);
  std::string source = path_to_utf8(files.pickle);
  std::vector<RawArray> arrays;
  if (!files.pickle.empty()) {
    arrays = NumpyPickle(*open(files.pickle)).read_arrays();
    if (arrays.size() != 6 && arrays.size() != 4)
      throw_error({source, " holds ", arrays.size(),
                   " arrays; expected two or three pairs of images and labels"});
  }
  Index pixels[2] = {};
  for (int split = 0; split < 2; ++split) {
    std::span<const RawArray> pairs = arrays;
    if (files.pickle.empty()) {
      const std::filesystem::path* const paths = files.paths.data() + 2 * split;
      source = str_cat({path_to_utf8(paths[0]), " and ", path_to_utf8(paths[1])});
      arrays.clear();
      for (int i = 0; i < 2; ++i) arrays.push_back(read_idx_array(*open(paths[i])));
      pairs = arrays;
    } else {
      pairs = split == 0 ? pairs.first(pairs.size() - 2) : pairs.last(2);
    }
    LabeledImages<S> result = concatenate_pairs<S>(
        pairs, source, [&](Index rows, Index cols) { return allocate(split, rows, cols); });
    if (files.prefix.starts_with("emnist"))
      normalize_emnist(result, files.prefix == "emnist-letters-");
    for (const int label : result.labels) classes = max_index(classes, label + 1);
    pixels[split] = result.pixels;
    labels[split] = std::move(result.labels);
  }
  if (pixels[0] != pixels[1])
    throw_error({path_to_utf8(path), ": training images have ", pixels[0],
                 " pixels but test images have ", pixels[1]});
}

}  // namespace ffwd::detail
