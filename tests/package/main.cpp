#include <ffwd/ffwd.hpp>
#include <ffwd/mnist.hpp>

ffwd::Network<float> make_network();

int main() {
  ffwd::Network<float> net = make_network();
  const ffwd::Dataset<float> exclusive_or{ffwd::Matrix<float>{{0, 0, 1, 1}, {0, 1, 0, 1}},
                                          ffwd::Matrix<float>{{0, 1, 1, 0}}};
  ffwd::train(net, exclusive_or, {.epochs = 500, .optimizer = ffwd::Adam{.rate = 0.05}});
  if (net.jacobian(Eigen::Vector2f(0, 1)).size() != 2) return 1;
  try {
    ffwd::load_mnist<float>("nowhere");
  } catch (const ffwd::Error&) {
    return ffwd::accuracy(net, exclusive_or) == 1 ? 0 : 1;
  }
  return 1;
}
