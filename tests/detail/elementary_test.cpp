// The error bounds that docs/policies.md states, against the standard library in long double.
#include <cmath>

#include "support/support.hpp"

namespace {

#define FFWD_AS_ACTIVATION(Name, function)                               \
  struct Name {                                                          \
    template <class T>                                                   \
    T value(T z) const {                                                 \
      return ffwd::function(z);                                          \
    }                                                                    \
    template <class T>                                                   \
    T derivative(T z, T /*a*/) const {                                   \
      return z;                                                          \
    }                                                                    \
    static long double exact(long double z) { return std::function(z); } \
  }
FFWD_AS_ACTIVATION(ExpOf, exp);
FFWD_AS_ACTIVATION(Expm1Of, expm1);
FFWD_AS_ACTIVATION(LogOf, log);
FFWD_AS_ACTIVATION(Log1pOf, log1p);
FFWD_AS_ACTIVATION(TanhOf, tanh);
FFWD_AS_ACTIVATION(ErfcOf, erfc);
FFWD_AS_ACTIVATION(SinOf, sin);
FFWD_AS_ACTIVATION(CosOf, cos);

struct SigmoidOf : Sigmoid {
  static long double exact(long double z) { return 1 / (1 + std::exp(-z)); }
};

// The maximum error in ULPs or, if `absolute` is true, in multiples of epsilon. If `may_underflow`,
// 0 passes for a denormal number. It samples every binade, several intervals densely, and the
// special values.
template <class S, class Function>
double measure_max_error(bool absolute = false, bool may_underflow = false) {
  using Limits = std::numeric_limits<S>;
  std::vector<S> x{0,
                   1,
                   -1,
                   Limits::infinity(),
                   -Limits::infinity(),
                   Limits::quiet_NaN(),
                   Limits::max(),
                   Limits::lowest(),
                   Limits::denorm_min()};
  detail::Random random(5);
  for (int i = 0; i < 10'000; ++i) {
    for (const double radius : {2.0, 25.0, 29e3, 1.1 * Limits::max_exponent})
      x.push_back(static_cast<S>(radius * (2 * random.uniform() - 1)));
  }
  for (int i = 0; i < 10'000; ++i)
    x.push_back(std::bit_cast<S>(static_cast<detail::Bits<S>>(random.bits())));
  const detail::Buffer<S> memory = detail::Buffer<S>::zeros(std::ssize(x));
  std::copy(x.begin(), x.end(), memory.data());
  const detail::Block<S> values{memory.data(), 1, std::ssize(x), 0};
  Activation<S>(Function{}).apply(detail::choose_isa(), values.data, values, nullptr);

  double max_error = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const long double exact = Function::exact(x[i]);
    const S rounded = static_cast<S>(exact);
    const S actual = values.data[i];
    if (actual == rounded || (std::isnan(actual) && std::isnan(rounded))) continue;
    if (may_underflow && actual == 0 && rounded < Limits::min()) continue;
    const S unit =
        absolute ? Limits::epsilon() : std::abs(rounded) - std::nextafter(std::abs(rounded), S{-1});
    const auto error = static_cast<double>(std::abs(actual - exact) / unit);
    max_error = std::isnan(error) ? test::infinity<double> : std::max(max_error, error);
  }
  return max_error;
}

}  // namespace

TEMPLATE_TEST_CASE("Vector functions satisfy their error bounds", "[elementary]", float, double) {
  const test::IsaGuard isa(GENERATE(test::isas[0], test::isas[1], test::isas[2]));
  CHECK(measure_max_error<TestType, ExpOf>() <= 2);
  CHECK(measure_max_error<TestType, Expm1Of>() <= 3);
  CHECK(measure_max_error<TestType, LogOf>() <= 2);
  CHECK(measure_max_error<TestType, Log1pOf>() <= 3);
  CHECK(measure_max_error<TestType, TanhOf>() <= (sizeof(TestType) == 4 ? 6 : 3));
  CHECK(measure_max_error<TestType, SigmoidOf>(false, true) <= 4);
  CHECK(measure_max_error<TestType, ErfcOf>(true) <= 4);
  CHECK(measure_max_error<TestType, SinOf>(true) <= 2);
  CHECK(measure_max_error<TestType, CosOf>(true) <= 2);
}
