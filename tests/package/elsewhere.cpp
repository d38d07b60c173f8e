#include <ffwd/ffwd.hpp>
#include <ffwd/mnist.hpp>

ffwd::Network<float> make_network() {
  return ffwd::Network<float>({2, 8, 1}, {.hidden = ffwd::Tanh{}});
}
