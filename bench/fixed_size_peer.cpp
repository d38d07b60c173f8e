// The peer for small networks: Eigen with compile-time sizes, Adam, and denormals flushed.
#define EIGEN_STACK_ALLOCATION_LIMIT 0  // No limit.
#include <Eigen/Core>
#include <cmath>
#include <ffwd/core/floating_point_mode.hpp>
#include <memory>

#include "small.hpp"

namespace bench {
namespace {

template <int Rows, int Cols = 1>
using Fixed = Eigen::Matrix<float, Rows, Cols>;

// Adam's learning rate and epsilon, with the bias corrections folded in.
struct AdamStep {
  float learning_rate, epsilon;
};

template <int Rows, int Cols>
struct Tensor {
  Fixed<Rows, Cols> value = Fixed<Rows, Cols>::Random() / 5;
  Fixed<Rows, Cols> first_moment = Fixed<Rows, Cols>::Zero();
  Fixed<Rows, Cols> second_moment = Fixed<Rows, Cols>::Zero();

  void update(const Fixed<Rows, Cols>& gradient, AdamStep step) {
    first_moment = 0.9F * first_moment + 0.1F * gradient;
    second_moment = 0.999F * second_moment + 0.001F * gradient.cwiseAbs2();
    value.array() -=
        step.learning_rate * first_moment.array() / (second_moment.array().sqrt() + step.epsilon);
  }
};

template <int... Sizes>
struct Layers {};

template <int Inputs, int Units, int... Later>
struct Layers<Inputs, Units, Later...> {
  static constexpr bool is_output = sizeof...(Later) == 0;
  Tensor<Units, Inputs> weights;
  Tensor<Units, 1> biases;
  Layers<Units, Later...> rest;

  // A lazy product is coefficient-based, where the default may be blocked.
  template <bool IsLazy, int Count>
  auto predict_columns(const Fixed<Inputs, Count>& x) const {
    Fixed<Units, Count> z;
    if constexpr (IsLazy)
      z.noalias() = weights.value.lazyProduct(x);
    else
      z.noalias() = weights.value * x;
    z.colwise() += biases.value;
    if constexpr (is_output)
      return z;
    else
      return rest.template predict_columns<IsLazy, Count>(z.array().tanh());
  }

  // With a row for each sample, the samples fill the SIMD lanes.
  auto predict_rows(const Fixed<32, Inputs>& x) const {
    Fixed<32, Units> z =
        x.lazyProduct(weights.value.transpose()).rowwise() + biases.value.transpose();
    if constexpr (is_output)
      return z;
    else
      return rest.predict_rows(z.array().tanh());
  }

  // Returns the gradient with respect to x.
  template <int Count, class Targets>
  Fixed<Inputs, Count> train(const Fixed<Inputs, Count>& x, const Targets& y, AdamStep step) {
    Fixed<Units, Count> a = (weights.value * x).colwise() + biases.value;
    Fixed<Units, Count> delta;
    if constexpr (is_output) {
      delta = (a - y) * (1.0F / Count);
    } else {
      a = a.array().tanh();
      delta = rest.template train<Count>(a, y, step).array() * (1 - a.array().square());
    }
    Fixed<Inputs, Count> input_gradient = weights.value.transpose() * delta;
    weights.update(delta * x.transpose(), step);
    biases.update(delta.rowwise().sum(), step);
    return input_gradient;
  }
};

template <int Inputs, int... Sizes>
class FixedSizePeer {
 public:
  template <bool IsLazy>
  void predict_each() {
    for (int i = 0; i < small_sample_count; ++i) {
      advance_input(input_, layers_.template predict_columns<IsLazy, 1>(input_).sum());
      prevent_hoisting();
    }
  }

  static void predict_each_with(const Predict& predict) {
    Fixed<Inputs> input = Fixed<Inputs>::Random();
    Fixed<outputs> output;
    for (int i = 0; i < small_sample_count; ++i) {
      predict({input.data(), Inputs}, {output.data(), outputs});
      advance_input(input, output.sum());
    }
  }

  void predict_by_columns() {
    for (int i = 0; i < small_sample_count; i += 128)
      outputs_.middleCols<128>(i) =
          layers_.template predict_columns<false, 128>(Fixed<Inputs, 128>::Map(&inputs_(0, i)));
  }

  void predict_by_rows() {
    for (int i = 0; i < small_sample_count; i += 32)
      outputs_.middleCols<32>(i) =
          layers_.predict_rows(Fixed<Inputs, 32>::Map(&inputs_(0, i)).transpose()).transpose();
  }

  template <int Count>
  void train() {
    for (int i = 0; i < small_sample_count; i += Count) {
      const double correction = std::sqrt(1 - (beta2_power_ *= 0.999));
      layers_.template train<Count>(
          Fixed<Inputs, Count>::Map(&inputs_(0, i)), Fixed<outputs, Count>::Map(&targets_(0, i)),
          {static_cast<float>(0.001 * correction / (1 - (beta1_power_ *= 0.9))),
           static_cast<float>(1e-8 * correction)});
      prevent_hoisting();
    }
  }

 private:
  static constexpr int outputs = std::array{Sizes...}.back();

  static void advance_input(Fixed<Inputs>& input, float output_sum) {
    input.array() = 0.5F * input.array() + (0.01F * output_sum + 0.1F);
  }

  // A program does other work between calls, so the weights do not stay in registers.
  static void prevent_hoisting() { asm volatile("" ::: "memory"); }

  Layers<Inputs, Sizes...> layers_;
  Eigen::MatrixXf inputs_ = Eigen::MatrixXf::Random(Inputs, small_sample_count);
  Eigen::MatrixXf targets_ = Eigen::MatrixXf::Random(outputs, small_sample_count);
  Eigen::MatrixXf outputs_ = targets_;
  Fixed<Inputs> input_ = inputs_.col(0);
  double beta1_power_ = 1, beta2_power_ = 1;
};

template <int... Sizes>
SmallCase make_case() {
  using Peer = FixedSizePeer<Sizes...>;
  const auto bind = [peer = std::make_shared<Peer>()](void (Peer::*task)()) {
    return [=] {
      const ffwd::detail::FlushDenormalsGuard denormals_guard;
      std::invoke(task, *peer);
    };
  };
  return {{Sizes...},
          {{{bind(&Peer::template predict_each<false>), bind(&Peer::template predict_each<true>)},
            {bind(&Peer::predict_by_columns), bind(&Peer::predict_by_rows)},
            {bind(&Peer::template train<1>)},
            {bind(&Peer::template train<4>)}}},
          &Peer::predict_each_with};
}

}  // namespace

std::vector<SmallCase> make_fixed_size_cases() {
  return {make_case<2, 8, 1>(),      make_case<3, 12, 2>(),      make_case<8, 20, 20, 1>(),
          make_case<6, 24, 24, 2>(), make_case<16, 64, 64, 4>(), make_case<12, 48, 48, 3>()};
}

}  // namespace bench
