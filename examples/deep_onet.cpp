// A DeepONet (Lu et al., 2021) learns the solution operator of the heat equation u_t = ν u_xx on
// [0, 1]: from an initial temperature at 100 sensors and a point (x, t), to u(x, t).
#include <ffwd/ffwd.hpp>
#include <iostream>
#include <numbers>

namespace {

constexpr int sensor_count = 100;

// Each sample has its own initial temperature, a sum of five sines, whose solution is known.
ffwd::Dataset<float> make_data(int sample_count) {
  constexpr float diffusivity = 0.02F;
  using Modes = Eigen::Array<float, 5, 1>;
  const Modes frequencies = Modes::LinSpaced(1, 5) * std::numbers::pi_v<float>;
  const Eigen::MatrixXf sines =
      (Eigen::VectorXf::LinSpaced(sensor_count, 0, 1) * frequencies.matrix().transpose())
          .array()
          .sin();
  ffwd::Dataset<float> data{Eigen::MatrixXf(sensor_count + 2, sample_count),
                            Eigen::MatrixXf(1, sample_count)};
  for (int i = 0; i < sample_count; ++i) {
    const Modes amplitudes = Modes::Random() / Modes::LinSpaced(1, 5);
    const Eigen::Array2f point = Eigen::Array2f::Random().abs();
    const Modes decays = (-diffusivity * point[1] * frequencies.square()).exp();
    data.inputs.col(i) << sines * amplitudes.matrix(), point;
    data.targets(i) = (amplitudes * decays * (frequencies * point[0]).sin()).sum();
  }
  return data;
}

}  // namespace

int main() {
  using ffwd::Dense, ffwd::Tanh;
  ffwd::Network<float> net(sensor_count + 2, [](const ffwd::Node<float>& x) {
    const auto branch = x.slice(0, sensor_count) | Dense{64, Tanh{}} | Dense{32};
    const auto trunk = x.slice(sensor_count, 2) | Dense{64, Tanh{}} | Dense{64, Tanh{}} | Dense{32};
    return ffwd::reduce_sum(branch * trunk) + x.add_parameter("offset", 1);
  });

  const ffwd::Dataset<float> data = make_data(20'000);
  ffwd::fit_scaling(net, data);
  ffwd::train(net, data,
              {.epochs = 100,
               .batch_size = 128,
               .optimizer = ffwd::Adam{.rate = 0.005},
               .schedule = ffwd::Cosine{}});

  const ffwd::Dataset<float> test = make_data(2000);
  const float error = (net.feedforward(test.inputs) - test.targets).norm() / test.targets.norm();
  std::cout << "The relative L2 error on new initial temperatures is " << error << '\n';
  return error < 0.05 ? 0 : 1;
}
