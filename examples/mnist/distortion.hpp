// Random affine and elastic distortions of square images (Simard, Steinkraus and Platt, 2003).
#pragma once

#include <Eigen/Core>
#include <cstdint>

namespace example {

class Distortion {
 public:
  // Smoothing noise is expensive, so the displacement fields are precomputed; each image uses two.
  explicit Distortion(Eigen::Index image_size);

  // `strength` is in [0, 1], where 0 is the identity.
  void operator()(Eigen::Ref<Eigen::MatrixXf> images, float strength, std::uint64_t seed);

 private:
  static constexpr std::uint32_t field_count = 1024;

  void resample(float* image);

  Eigen::Index image_size_;
  Eigen::MatrixXf fields_;  // one displacement field per column
  Eigen::ArrayXXf padded_;  // the zero-padded image
  Eigen::ArrayXf grid_x_, grid_y_, x_, y_, left_, top_;
  Eigen::ArrayXi corner_;
};

}  // namespace example
