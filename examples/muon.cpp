// A custom optimizer that operates on a layer's gradient matrix: Muon (Jordan et al., 2024).
#include <cmath>
#include <ffwd/ffwd.hpp>
#include <iostream>

// Orthogonalises the momentum: its singular values become approximately 1.
struct Muon {
  double rate = 0.02;

  ffwd::LayerMemory memory(ffwd::LayerShape layer) const {
    const ffwd::LayerMemory::Size gradient_shape{layer.rows, layer.cols};
    const ffwd::LayerMemory::Size gram_shape{layer.rows, layer.rows};
    return {.state = {gradient_shape}, .scratch = {gradient_shape, gram_shape, gram_shape}};
  }

  template <std::floating_point S>
  void direct(const ffwd::LayerStep<S>& layer) const {
    auto x = layer.gradient();
    auto momentum = layer.state(0);
    auto product = layer.scratch(0);
    auto a = layer.scratch(1);
    auto b = layer.scratch(2);
    momentum = S(0.95) * momentum + x;
    x = momentum / (momentum.norm() + S(1e-20));
    for (int i = 0; i < 5; ++i) {  // Newton–Schulz iterations
      layer.multiply(a, x, x.transpose());
      layer.multiply(b, a, a);
      b = S(2.0315) * b - S(4.775) * a;
      layer.multiply(product, b, x);
      x = S(3.4445) * x + product;
    }
  }
};

int main() {
  ffwd::Dataset<float> data{ffwd::Matrix<float>::Random(2, 4000)};
  data.targets = (3 * data.inputs.row(0)).array().sin() * (2 * data.inputs.row(1)).array().cos();
  for (const ffwd::Optimizer<float>& optimizer : std::initializer_list<ffwd::Optimizer<float>>{
           ffwd::Adam{.rate = 0.01}, Muon{}, ffwd::Soap{}}) {
    ffwd::Network<float> net({2, 32, 32, 1}, {.hidden = ffwd::Tanh{}, .output = ffwd::Identity{}});
    ffwd::train(
        net, data,
        {.epochs = 20, .batch_size = 64, .optimizer = optimizer, .schedule = ffwd::OneCycle{}});
    std::cout << optimizer.name() << " error " << ffwd::rmse(net, data) << '\n';
  }
}
