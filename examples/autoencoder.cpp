// autoencoder MNIST_DIRECTORY [EPOCHS]: trains a variational autoencoder (Kingma and Welling,
// 2014), and draws 100 samples of its decoder in samples.pgm.
#include <ffwd/ffwd.hpp>
#include <ffwd/mnist.hpp>
#include <fstream>
#include <iostream>
#include <random>

namespace {

constexpr int image_width = 28;
constexpr int pixel_count = image_width * image_width;
constexpr int latent_size = 16;

Eigen::MatrixXf draw_noise(Eigen::Index sample_count, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<float> normal;
  return Eigen::MatrixXf::NullaryExpr(latent_size, sample_count, [&] { return normal(engine); });
}

Eigen::MatrixXf append_noise(const Eigen::MatrixXf& images) {
  Eigen::MatrixXf inputs(images.rows() + latent_size, images.cols());
  inputs << images, draw_noise(images.cols(), 0);
  return inputs;
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace ffwd;
  if (argc < 2) throw Error("expected the arguments MNIST_DIRECTORY [EPOCHS]");
  const Mnist<float> mnist = load_mnist<float>(argv[1]);

  // The inputs are an image and normal noise. The one output is the negative evidence lower bound.
  const std::vector<Layer<float>> decoder_layers{Dense{256, Relu{}}, Dense{pixel_count}};
  Network<float> net(pixel_count + latent_size, [&](const Node<float>& x) {
    const auto image = x.slice(0, pixel_count);
    const auto hidden = image | Dense{256, Relu{}};
    const auto mean = hidden | Dense{latent_size};
    const auto log_deviation = hidden | Dense{latent_size};
    const auto deviation = log_deviation | Exponential{};
    const auto logits = (mean + deviation * x.slice(pixel_count, latent_size)) | decoder_layers;
    const auto cross_entropy = (logits | Softplus{}) - image * logits;
    const auto divergence = (mean * mean + deviation * deviation - 1) / 2 - log_deviation;
    return reduce_sum(cross_entropy) + reduce_sum(divergence);
  });

  // The output is positive, so its absolute error from a target of 0 is the output itself.
  const auto redraw_noise = [](auto inputs, auto /*targets*/, std::uint64_t seed) {
    inputs.bottomRows(latent_size) = draw_noise(inputs.cols(), seed);
  };
  train(net, append_noise(mnist.train.inputs), Eigen::MatrixXf::Zero(1, mnist.train.inputs.cols()),
        {.epochs = argc > 2 ? std::stoi(argv[2]) : 10,
         .batch_size = 128,
         .cost = AbsoluteError{},
         .optimizer = Adam{},
         .transform = redraw_noise});
  std::cout << "The negative ELBO of a test image is "
            << net.feedforward(append_noise(mnist.test.inputs)).mean() << " nats\n";

  Network<float> decoder(latent_size, decoder_layers);
  decoder.set_parameters(net.parameters().tail(decoder.parameter_count()));
  decoder.set_activation(1, Sigmoid{});
  const Eigen::MatrixXf samples = decoder.feedforward(draw_noise(100, 1));
  std::ofstream image_file("samples.pgm");
  image_file << "P2 " << 10 * image_width << ' ' << 10 * image_width << " 255\n";
  for (int y = 0; y < 10 * image_width; ++y) {
    for (int x = 0; x < 10 * image_width; ++x)
      image_file << std::lround(255 * samples(y % image_width * image_width + x % image_width,
                                              y / image_width * 10 + x / image_width))
                 << '\n';
  }
  if (!image_file.flush()) throw Error("cannot write samples.pgm");
} catch (const std::exception& error) {
  std::cerr << "autoencoder: " << error.what() << '\n';
  return 1;
}
