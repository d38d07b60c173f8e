// The compiled library has only float and double, so this file uses ffwd header-only.
#undef FFWD_COMPILED

#include "support/support.hpp"

TEST_CASE("Training in long double matches double", "[long_double]") {
  Network<long double> extended_net({3, 5, 2}, {.output = Softmax{}});
  Network<double> net({3, 5, 2}, {.output = Softmax{}});
  train(extended_net, test::make_random_data(extended_net, 20));
  train(net, test::make_random_data(net, 20));
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(extended_net)) < 1e-12);
}
