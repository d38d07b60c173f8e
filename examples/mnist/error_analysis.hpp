// Finds a classifier's errors, and draws them on standard error.
#pragma once

#include <algorithm>
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

#include <ffwd/ffwd.hpp>

namespace example {

struct Misclassification {
  ffwd::Index sample;
  ffwd::Index actual;
  ffwd::Index predicted;
  float confidence;
};

// Sorted by descending confidence.
inline std::vector<Misclassification> find_misclassifications(const ffwd::Matrix<float>& outputs,
                                                              const ffwd::Matrix<float>& targets) {
  std::vector<Misclassification> misclassifications;
  for (ffwd::Index i = 0; i < outputs.cols(); ++i) {
    Misclassification prediction{i, 0, 0, 0};
    targets.col(i).maxCoeff(&prediction.actual);
    prediction.confidence = outputs.col(i).maxCoeff(&prediction.predicted);
    if (prediction.actual != prediction.predicted) misclassifications.push_back(prediction);
  }
  std::ranges::stable_sort(misclassifications, std::ranges::greater{},
                           &Misclassification::confidence);
  return misclassifications;
}

inline ffwd::Index get_image_size(const ffwd::Matrix<float>& images) {
  return static_cast<ffwd::Index>(std::sqrt(static_cast<double>(images.rows())));
}

// Draws the first three images side by side. A character is twice as tall as wide, so it covers two
// pixels.
inline void draw_misclassifications(const std::vector<Misclassification>& misclassifications,
                                    const ffwd::Matrix<float>& images) {
  constexpr std::size_t max_image_count = 3;
  constexpr std::string_view shades = " .:+*#";
  const ffwd::Index image_size = get_image_size(images);
  const ffwd::Index margin = image_size / 14;  // keeps three images within 80 columns
  std::vector<std::string> lines(static_cast<std::size_t>(image_size / 2 + 1));
  for (std::size_t k = 0; k < std::min(max_image_count, misclassifications.size()); ++k) {
    const auto image = images.col(misclassifications[k].sample)
                           .head(image_size * image_size)
                           .reshaped(image_size, image_size);
    for (ffwd::Index y = 0; y < image_size / 2; ++y) {
      for (ffwd::Index x = margin; x < image_size; ++x) {
        const float intensity = (image(x, 2 * y) + image(x, 2 * y + 1)) / 2;
        lines[static_cast<std::size_t>(y)] +=
            shades[static_cast<std::size_t>(std::lround(intensity * 5))];
      }
    }
    lines.back() += "      " + std::to_string(misclassifications[k].actual) + ", read as " +
                    std::to_string(misclassifications[k].predicted);
    lines.back().resize(lines.front().size(), ' ');
  }
  for (const std::string& line : lines) std::cerr << line << '\n';
}

// Returns the digits with recall at most 0.5 and a mean output at most 0.02. A sigmoid output that
// saturates early has almost no gradient, and does not recover.
inline std::vector<ffwd::Index> find_saturated_digits(
    const std::vector<Misclassification>& misclassifications, const ffwd::Matrix<float>& outputs,
    const ffwd::Matrix<float>& targets) {
  std::vector<ffwd::Index> digits;
  for (ffwd::Index label = 0; label < targets.rows(); ++label) {
    const float sample_count = targets.row(label).sum();
    const auto error_count = static_cast<float>(
        std::ranges::count(misclassifications, label, &Misclassification::actual));
    const float mean_output = outputs.row(label).dot(targets.row(label)) / sample_count;
    if (sample_count > 0 && error_count >= 0.5F * sample_count && mean_output <= 0.02F)
      digits.push_back(label);
  }
  return digits;
}

}  // namespace example
