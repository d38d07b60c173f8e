#include "mnist/distortion.hpp"

#include <algorithm>
#include <cmath>
#include <ffwd/core/random.hpp>
#include <numbers>

namespace example {
namespace {

float draw_uniform(ffwd::detail::Random& random, float max_magnitude) {
  return max_magnitude * static_cast<float>(2 * random.uniform() - 1);
}

}  // namespace

Distortion::Distortion(Eigen::Index image_size)
    : image_size_(image_size),
      fields_(image_size * image_size, field_count),
      padded_(Eigen::ArrayXXf::Zero(image_size + 3, image_size + 3)) {
  constexpr float sigma = 5.5F;
  constexpr float alpha = 36;
  Eigen::MatrixXf blur(image_size, image_size);
  for (Eigen::Index i = 0; i < image_size; ++i) {
    for (Eigen::Index j = 0; j < image_size; ++j) {
      blur(i, j) = std::exp(-static_cast<float>((i - j) * (i - j)) / (2 * sigma * sigma)) /
                   (sigma * std::sqrt(2 * std::numbers::pi_v<float>));
    }
  }
  ffwd::detail::Random random(0);
  for (auto field : fields_.colwise()) {
    const Eigen::MatrixXf noise = Eigen::MatrixXf::NullaryExpr(
        image_size, image_size, [&] { return draw_uniform(random, alpha); });
    field = (blur * noise * blur).reshaped();
  }
  const Eigen::ArrayXf centred =
      Eigen::ArrayXf::LinSpaced(image_size, 0, static_cast<float>(image_size - 1)) -
      static_cast<float>(image_size - 1) / 2;
  grid_x_ = centred.replicate(1, image_size).reshaped();
  grid_y_ = centred.transpose().replicate(image_size, 1).reshaped();
}

void Distortion::operator()(Eigen::Ref<Eigen::MatrixXf> images, float strength,
                            std::uint64_t seed) {
  ffwd::detail::Random random(seed);
  const float center = static_cast<float>(image_size_ + 1) / 2;  // in `padded_`
  // Computes each output pixel's source coordinate along one axis.
  const auto compute_source_coordinates = [&](Eigen::ArrayXf& coordinates,
                                              const Eigen::ArrayXf& axis_grid,
                                              const Eigen::ArrayXf& cross_grid, float angle) {
    const float scale = 1 + draw_uniform(random, 0.15F * strength);
    const float shift = center + draw_uniform(random, strength);
    coordinates = (scale * std::cos(angle) * axis_grid + scale * std::sin(angle) * cross_grid +
                   strength * fields_.col(random.draw_index(field_count)).array() + shift)
                      .max(0)
                      .min(static_cast<float>(image_size_ + 1));
  };
  for (auto image : images.colwise()) {
    const float angle = draw_uniform(random, 0.22F * strength);
    compute_source_coordinates(x_, grid_x_, grid_y_, angle);
    compute_source_coordinates(y_, grid_y_, grid_x_, draw_uniform(random, 0.1F * strength) - angle);
    padded_.block(1, 1, image_size_, image_size_) =
        Eigen::Map<Eigen::ArrayXXf>(image.data(), image_size_, image_size_);
    resample(image.data());
  }
}

// Bilinear interpolation. Only the gather of the four neighbours is not vectorised.
void Distortion::resample(float* image) {
  const auto stride = static_cast<float>(padded_.rows());
  left_ = x_.cast<int>().cast<float>();
  top_ = y_.cast<int>().cast<float>();
  corner_ = (left_ + top_ * stride).cast<int>();
  left_ = x_ - left_;
  top_ = y_ - top_;
  const float* const upper = padded_.data();
  const float* const lower = upper + padded_.rows();
  for (Eigen::Index i = 0; i < corner_.size(); ++i) {
    const Eigen::Array2f upper_pair(upper + corner_[i]);
    const Eigen::Array2f interpolated =
        upper_pair + top_[i] * (Eigen::Array2f(lower + corner_[i]) - upper_pair);
    image[i] = interpolated[0] + left_[i] * (interpolated[1] - interpolated[0]);
  }
}

}  // namespace example
