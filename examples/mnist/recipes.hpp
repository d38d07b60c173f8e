// The presets of --recipe. Their hyperparameters were tuned with --validate.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ffwd/ffwd.hpp>
#include "mnist/distortion.hpp"

namespace example {

struct Recipe {
  std::vector<ffwd::Index> hidden;
  ffwd::NetworkOptions<float> network{};
  ffwd::TrainOptions<float> training{};
  ffwd::Index max_image_count = 1'000'000'000;
};

inline constexpr double classic_rate = 3;

// The experiment in the first chapter of Nielsen's Neural Networks and Deep Learning.
inline Recipe make_classic_recipe(std::optional<double> rate) {
  return {{30},
          {.init = ffwd::Init::StandardNormal},
          {.epochs = 30,
           .batch_size = 10,
           .cost = ffwd::Quadratic{},
           .optimizer = ffwd::Sgd{.rate = rate.value_or(classic_rate)}},
          50'000};
}

inline Recipe make_fast_recipe(std::optional<double> rate) {
  return {{256},
          {.hidden = ffwd::Relu{}, .output = ffwd::Softmax{}},
          {.epochs = 4,
           .batch_size = 128,
           .cost = ffwd::CrossEntropy{.label_smoothing = 0.05},
           .optimizer = ffwd::AdamW{.rate = rate.value_or(0.008)},
           .schedule = ffwd::OneCycle{}}};
}

inline Recipe make_best_recipe(std::optional<double> rate, ffwd::Index image_size,
                               bool may_use_threads) {
  Recipe recipe{{400, 400, 400},
                {.hidden = ffwd::Relu{}, .output = ffwd::Softmax{}},
                {.epochs = 115,
                 .batch_size = 256,
                 .cost = ffwd::CrossEntropy{.label_smoothing = 0.05},
                 .optimizer = ffwd::AdamW{.rate = rate.value_or(0.002), .weight_decay = 0.05}}};
  // The distortion strength decays with the learning rate, so the last epochs are closer to the
  // test distribution.
  const auto strength = std::make_shared<float>();
  recipe.training.schedule = [strength](const ffwd::Progress& now) {
    *strength = static_cast<float>(std::min(1.0, 0.6 + 2 * (1 - now.fraction(0))));
    return ffwd::OneCycle{.warmup = 0.05}(now);
  };
  // Distortion is a third of the run time, so a second thread processes half of each batch.
  const std::launch launch = may_use_threads ? std::launch::async : std::launch::deferred;
  recipe.training.transform = [=, left = Distortion(image_size), right = Distortion(image_size)](
                                  auto images, auto /*targets*/, std::uint64_t seed) mutable {
    const ffwd::Index half = images.cols() / 2;
    auto left_half = std::async(launch, [&] { left(images.leftCols(half), *strength, ~seed); });
    right(images.rightCols(images.cols() - half), *strength, seed);
    left_half.get();
  };
  return recipe;
}

}  // namespace example
