// ffwd-fit: the test score and run time of fit(), on one thread with default options.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ffwd/fit.hpp>
#include <ffwd/mnist.hpp>
#include <string>

#include "functions.hpp"

namespace {

using Data = ffwd::Dataset<float>;

// `score` evaluates the network on samples that were not passed to fit().
template <class Score>
void print_row(const std::string& name, const Data& data, const char* metric_name,
               const Score& score) {
  const auto start = std::chrono::steady_clock::now();
  const ffwd::Fit<float> fit = ffwd::fit(data, {.threads = 1});
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("| %s | %s | %s %.4g | %.2f |\n", name.c_str(), fit.recipe.c_str(), metric_name,
              score(fit.network), time.count());
  std::fflush(stdout);
}

Data make_noise_data(ffwd::Index count, std::uint64_t seed) {
  ffwd::detail::Random random(seed);
  const auto normal = [&] { return static_cast<float>(random.normal()); };
  return {ffwd::Matrix<float>::NullaryExpr(10, count, normal),
          ffwd::Matrix<float>::NullaryExpr(1, count, normal)};
}

}  // namespace

int main() {
  std::puts("| Data | Recipe | Result | Seconds |\n|---|---|---|---|");
  const Data xor_data{ffwd::Matrix<float>{{0, 0, 1, 1}, {0, 1, 0, 1}},
                      ffwd::Matrix<float>{{0, 1, 1, 0}}};
  print_row("XOR", xor_data, "accuracy",
            [&](const auto& net) { return ffwd::accuracy(net, xor_data); });

  for (const ffwd::Index count : {30, 300, 3000, 30'000}) {
    const Data data = make_noise_data(count, 1);
    const Data test = make_noise_data(20'000, 2);
    const double constant_error = (test.targets.array() - data.targets.mean()).square().mean();
    print_row("noise, " + std::to_string(count) + " rows", data, "error ÷ a constant's",
              [&](const auto& net) { return std::pow(ffwd::rmse(net, test), 2) / constant_error; });
  }

  for (const bench::Function& function : bench::functions) {
    print_row(function.name + std::string(", 10,000 points"), function.generate_samples(10'000, 1),
              "1 − R²", [&](const auto& net) {
                return 1 - ffwd::r_squared(net, function.generate_samples(5000, 2));
              });
  }

  if (const char* const directory = std::getenv("MNIST_DIR")) {
    auto mnist = ffwd::load_mnist<float>(directory);
    mnist.train.inputs *= 255;
    mnist.test.inputs *= 255;
    print_row("MNIST, pixels to 255", mnist.train, "accuracy",
              [&](const auto& net) { return ffwd::accuracy(net, mnist.test); });
  }
}
