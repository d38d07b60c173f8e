// The textbook exercise: a small sigmoid network learns to map two points to one target.
#include <cmath>
#include <ffwd/ffwd.hpp>
#include <iostream>
#include <random>

int main() {
  const ffwd::Matrix<double> inputs{{0.05, 0.3}, {0.1, 0.2}};  // one sample is one column
  const ffwd::Vector<double> target{{0.1, 0.99, 0.3}};
  const ffwd::Matrix<double> targets = target.replicate(1, 2);

  // A rule of thumb for the hidden size: √(inputs + outputs), plus a constant from 1 to 9.
  const unsigned seed = 1;
  const auto hidden_size = static_cast<unsigned>(std::sqrt(2 + 3)) + 1 + std::mt19937(seed)() % 9;
  const ffwd::Network<double> initial_net({2, hidden_size, hidden_size, 3},
                                          {.init = ffwd::Init::StandardNormal, .seed = seed});
  std::cout << "A 2-" << hidden_size << '-' << hidden_size << "-3 network\n";

  const auto gradient = initial_net.backprop(inputs.col(0), target, ffwd::Quadratic{});
  std::cout << "\nThe cost of the first sample is " << gradient.cost() << ". Its gradient:\n";
  for (int l = 0; l < gradient.depth(); ++l) {
    std::cout << "weights " << l << '\n' << gradient.weights(l) << '\n';
    std::cout << "biases " << l << '\n' << gradient.biases(l).transpose() << '\n';
  }

  for (const double l2 : {0.0, 0.001}) {
    ffwd::Network<double> net = initial_net;
    ffwd::train(net, inputs, targets,
                {.epochs = 5000,
                 .batch_size = 1,
                 .cost = ffwd::Quadratic{},
                 .optimizer = ffwd::Sgd{.rate = 0.6},
                 .l2 = l2});

    double sum_of_squares = 0;
    for (int l = 0; l < net.depth(); ++l) sum_of_squares += net.weights(l).squaredNorm();
    const ffwd::Matrix<double> outputs = net.feedforward(inputs);
    std::cout << "\nOutputs with weight decay " << l2 << '\n' << outputs.transpose() << '\n';
    std::cout << "largest error " << (outputs - targets).cwiseAbs().maxCoeff()
              << ", sum of squared weights " << sum_of_squares << '\n';
  }
}
