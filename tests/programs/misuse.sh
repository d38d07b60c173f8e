#!/usr/bin/env bash
# API misuse that must fail to compile, with only `-I include -I eigen3`.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

cat >misuse.cpp <<'END'
#include <ffwd/ffwd.hpp>
struct NoDerivative { template <class T> T value(T z) const { return z; } };
struct NoValue { template <class T> T derivative(T a, T y) const { return a - y; } };
struct NoDirection { double rate = 1; static constexpr int states = 0; };
ffwd::NetworkOptions<float> network{.hidden = NoDerivative{}};
ffwd::TrainOptions<float> training{.cost = NoValue{}, .optimizer = NoDirection{}};
auto dangling = ffwd::samples(std::vector<float>(4), 2);
void copies(ffwd::Trainer<float>& trainer, Eigen::MatrixXf& m, ffwd::Dataset<double>& doubles) {
  ffwd::samples(m, 2);
  trainer.step(m, [](Eigen::MatrixXf outputs, Eigen::MatrixXf gradient) { return (gradient = outputs).sum(); });
  trainer.epoch([](ffwd::Index, ffwd::Dataset<float>) { return false; });
  ffwd::TrainOptions<float>{.transform = [](Eigen::MatrixXf inputs, auto, auto) { inputs *= 2; }, .validation = doubles};
}
END
if CPATH=$EIGEN "$CXX" -std=c++23 -fsyntax-only -I "$SOURCE/include" misuse.cpp 2>err; then fail "it compiled"; fi
assert_contains err "an activation needs .T derivative"
assert_contains err "a cost needs .T value"
assert_contains err "an optimizer needs .T direction"
assert_contains err "would dangle"
assert_contains err "or its .transpose"
assert_contains err "take .auto& gradient"
assert_contains err "take .Dataset<S>& batch"
assert_contains err "take .auto inputs"
assert_contains err "needs the network's scalar"

# Each line is a mistake. Each gives exactly one error, which says what to write.
cat >mistakes.cpp <<'END'
#include <ffwd/conditions.hpp>
#include <ffwd/ffwd.hpp>
using namespace ffwd;
struct VoidActivation { auto value(auto z) const { z * z; } auto derivative(auto z, auto) const { return 2 * z; } };
struct VoidCost { auto value(auto a, auto y) const { a - y; } auto derivative(auto, auto) const {} };
struct VoidRule { double rate = 1; static constexpr int states = 0; auto direction(auto, auto g, auto&) const { g; } };
struct ByValue { Index output_size(Index n) const { return n; } void forward(const auto&, Eigen::MatrixXf) const {} };
Eigen::MatrixXd points;
// mistakes
Network<float> two_sizes(784, {Dense{784, 30}});
TrainOptions<float> swapped{.optimizer = Quadratic{}};
NetworkOptions<float> activation{.hidden = VoidActivation{}};
TrainOptions<float> cost{.cost = VoidCost{}};
TrainOptions<float> optimizer{.optimizer = VoidRule{}};
TrainOptions<float> schedule{.schedule = [](Index step) { 1.0 / step; }};
void step(Trainer<float>& t, Eigen::MatrixXf& x) { t.step(x, [](const auto& y, auto& g) { g = y; }); }
Network<float> no_output(2, [](Node<float> x) { x | Dense{1}; });
Network<float> no_result(2, [](Node<float> x) { return elementwise([](auto a) { a * a; }, x); });
Network<float> copied(2, {ByValue{}});
Condition no_residual(points, [](const auto& u, const auto&) { u() - 1; });
Condition standard(points, [](const auto& u, const auto& x) { return u() - std::sin(x[0]); });
END
if CPATH=$EIGEN "$CXX" -std=c++23 -fsyntax-only -w -DFFWD_COMPILED -I "$SOURCE/include" mistakes.cpp 2>err; then fail "it compiled"; fi
grep 'error:' err >errors
messages=("Dense takes only its output size" "this is a cost, not an optimizer" "an activation's .* .return."
  "a cost's .* .return." "an optimizer's .* .return." "a schedule must end in a .return." "a cost must end in a .return."
  "must .return. one Node" "the formula returns nothing" "writes only to a copy" "a condition's formula must end in a .return."
  "write ffwd::sin")
for message in "${messages[@]}"; do assert_contains errors "$message"; done
[[ $(wc -l <errors) == "${#messages[@]}" ]] || fail "expected ${#messages[@]} errors, but got: $(cat errors)"

# The same flags suffice for a valid program.
echo '#include <ffwd/fit.hpp>
auto fitted(ffwd::Dataset<float>& data) { return ffwd::fit(data); }' >valid.cpp
CPATH=$EIGEN "$CXX" -std=c++23 -fsyntax-only -DFFWD_COMPILED -I "$SOURCE/include" valid.cpp
