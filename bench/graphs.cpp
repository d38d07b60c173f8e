// ffwd-graphs models|layers: times training steps on one thread. `models` prints the microseconds
// per step of the networks of examples/deep_onet.cpp and examples/autoencoder.cpp, as
// python/jax_graphs.py does in JAX, and needs MNIST_DIR. `layers` prints what each type of layer
// adds to the time of a dense network.
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <ffwd/ffwd.hpp>
#include <ffwd/mnist.hpp>
#include <functional>
#include <memory>
#include <random>

namespace {

using namespace ffwd;
using Layers = std::vector<Layer<float>>;

constexpr int batch_size = 128;

// The least processor time of each callback, in seconds. They run in turn, so that noise affects
// all.
std::vector<double> measure_processor_time(const std::vector<std::function<void()>>& callbacks,
                                           int round_count) {
  std::vector<double> seconds(callbacks.size(), 1e300);
  for (int round = 0; round < round_count; ++round) {
    for (std::size_t i = 0; i < callbacks.size(); ++i) {
      const std::clock_t start = std::clock();
      callbacks[i]();
      seconds[i] =
          std::fmin(seconds[i], static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
  return seconds;
}

// Returns a function that trains for one epoch.
std::function<void()> make_epoch(Network<float> net, Matrix<float> inputs,
                                 TrainOptions<float> options) {
  options.batch_size = batch_size;
  options.threads = 1;
  const auto owner = std::make_shared<Network<float>>(std::move(net));
  const auto trainer = std::make_shared<Trainer<float>>(*owner, options);
  Matrix<float> targets = Matrix<float>::Random(owner->output_size(), inputs.cols());
  return [owner, trainer, data = Dataset<float>{std::move(inputs), std::move(targets)}] {
    trainer->epoch(data);
  };
}

void time_models(const char* mnist_directory) {
  constexpr Index step_count = 50;
  const Network<float> deep_onet(102, [](const Node<float>& x) {
    const auto branch = x.slice(0, 100) | Dense{64, Tanh{}} | Dense{32};
    const auto trunk = x.slice(100, 2) | Dense{64, Tanh{}} | Dense{64, Tanh{}} | Dense{32};
    return reduce_sum(branch * trunk) + x.add_parameter("offset", 1);
  });
  const Network<float> autoencoder(800, [](const Node<float>& x) {
    const auto image = x.slice(0, 784);
    const auto hidden = image | Dense{256, Relu{}};
    const auto mean = hidden | Dense{16};
    const auto log_deviation = hidden | Dense{16};
    const auto deviation = log_deviation | Exponential{};
    const auto logits = (mean + deviation * x.slice(784, 16)) | Dense{256, Relu{}} | Dense{784};
    return reduce_sum((logits | Softplus{}) - image * logits) +
           reduce_sum((mean * mean + deviation * deviation - 1) / 2 - log_deviation);
  });
  Matrix<float> images = Matrix<float>::Zero(800, step_count * batch_size);
  images.topRows(784) = load_mnist<float>(mnist_directory).train.inputs.leftCols(images.cols());
  const auto redraw_noise = [](auto inputs, auto /*targets*/, std::uint64_t seed) {
    std::mt19937_64 engine(seed);
    std::normal_distribution<float> normal;
    for (float& value : inputs.bottomRows(16).reshaped()) value = normal(engine);
  };
  const std::vector<double> seconds = measure_processor_time(
      {make_epoch(deep_onet, Matrix<float>::Random(102, images.cols()), {.optimizer = Adam{}}),
       make_epoch(autoencoder, images,
                  {.cost = AbsoluteError{}, .optimizer = Adam{}, .transform = redraw_noise})},
      12);
  std::printf("deep_onet %.1f\nautoencoder %.1f\n", 1e6 * seconds[0] / step_count,
              1e6 * seconds[1] / step_count);
}

// The baseline has 128 inputs, three hidden Tanh layers of `width` and 10 outputs. With Relu, each
// variant would skip another number of zeros.
void time_layers(Index width) {
  constexpr Index step_count = 8;
  const Matrix<float> inputs = Matrix<float>::Random(128, step_count * batch_size);
  const auto with_hidden = [&](const auto& apply_hidden) {
    const auto define = [&](Node<float> x) {
      for (int i = 0; i < 3; ++i) x = apply_hidden(x);
      return x | Dense{10};
    };
    return make_epoch(Network<float>(128, define), inputs, {.optimizer = Adam{}});
  };
  const auto with_layers = [&](const Layers& layers) {
    return with_hidden([&](const Node<float>& x) { return x | layers; });
  };
  const Dense dense{width, Tanh{}};
  const auto with_embedding = [&](Index row_count, const Optimizer<float>& optimizer) {
    const Matrix<float> fractions = inputs.topRows(8).cwiseAbs();
    return make_epoch(Network<float>(8, {Embedding{row_count, 16}, dense, dense, dense, Dense{10}}),
                      (fractions * static_cast<float>(row_count - 1)).array().floor(),
                      {.optimizer = optimizer});
  };
  // An embedding needs the first dense layer's input gradient, so its baseline has a trained layer
  // in that place too.
  const auto with_offset = [&](const Optimizer<float>& optimizer) {
    const auto define = [&](const Node<float>& x) {
      return (x + x.add_parameter("offset", 128)) | dense | dense | dense | Dense{10};
    };
    return make_epoch(Network<float>(128, define), inputs, {.optimizer = optimizer});
  };
  const Sgd sgd{.rate = 0.01};
  const std::vector<double> seconds = measure_processor_time(
      {with_layers({dense}),
       with_layers({Dense{.size = width, .bias = false}, BatchNorm{}, Tanh{}}),
       with_layers({dense, Dropout{0.2}}), with_hidden([&](const Node<float>& x) {
         const auto hidden = x | dense;
         return hidden * (hidden + 1) / 4;
       }),
       with_embedding(100'000, SparseAdam{}), with_embedding(1'000'000, SparseAdam{}),
       with_offset(sgd), with_embedding(100'000, sgd), with_embedding(1'000'000, sgd),
       with_offset(Adam{})},
      width > 64 ? 25 : 150);
  const auto get_percent = [&](std::size_t i, std::size_t baseline) {
    return 100 * (seconds[i] / seconds[baseline] - 1);
  };
  std::printf(
      "width %td: %.1f us per step; BatchNorm %+.0f%%, Dropout %+.0f%%, arithmetic %+.0f%%\n",
      width, 1e6 * seconds[0] / step_count, get_percent(1, 0), get_percent(2, 0),
      get_percent(3, 0));
  std::printf(
      "  Embedding: SparseAdam %+.0f%%, Sgd %+.0f%%; with ten times the rows %+.0f%%, %+.0f%% "
      "more\n",
      get_percent(4, 9), get_percent(7, 6), get_percent(5, 4), get_percent(8, 7));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc == 2 ? argv[1] : "";
  const char* const mnist_directory = std::getenv("MNIST_DIR");
  if (mode == "layers") {
    for (const Index width : {64, 128, 256}) time_layers(width);
  } else if (mode == "models" && mnist_directory != nullptr) {
    time_models(mnist_directory);
  } else {
    std::fputs("usage: ffwd-graphs layers, or MNIST_DIR=... ffwd-graphs models\n", stderr);
    return 2;
  }
}
