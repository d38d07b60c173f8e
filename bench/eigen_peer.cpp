// The peer in plain Eigen: batched products, no allocation in a step, denormals flushed.
// It is compiled once for each set of flags, with PEER_FLAGS and Eigen's namespace named to match.
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <ffwd/core/floating_point_mode.hpp>
#include <numeric>
#include <random>

#include "workload.hpp"

namespace bench::PEER_FLAGS {
namespace {

template <class Values>
void activate(ActivationType activation, Values& z) {
  using S = Values::Scalar;
  auto values = z.array();
  if (activation == ActivationType::sigmoid) values = 1 / (1 + (-values).exp());
  if (activation == ActivationType::relu) values = values.max(S{0});
  if (activation == ActivationType::tanh) values = values.tanh();
  if (activation == ActivationType::softsign) values = values / (1 + values.abs());
  for (Eigen::Index i = 0; activation == ActivationType::softmax && i < z.cols(); ++i) {
    values.col(i) = (values.col(i) - values.col(i).maxCoeff()).exp();
    values.col(i) /= values.col(i).sum();
  }
}

template <class Values>
void apply_derivative(ActivationType activation, const Values& outputs, Values& deltas) {
  const auto a = outputs.array();
  if (activation == ActivationType::sigmoid) deltas.array() *= a * (1 - a);
  if (activation == ActivationType::relu) deltas = (a > 0).select(deltas, 0);
  if (activation == ActivationType::tanh) deltas.array() *= 1 - a * a;
  if (activation == ActivationType::softsign) deltas.array() *= (1 - a.abs()).square();
}

template <class S>
class EigenRunner final : public Runner {
  using Matrix = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic>;
  using Vector = Eigen::Matrix<S, Eigen::Dynamic, 1>;

  template <class Values>
  struct Parameter {
    Values value, gradient, first_moment, second_moment;

    explicit Parameter(const Values& initial_value)
        : value(initial_value),
          gradient(initial_value * 0),
          first_moment(gradient),
          second_moment(gradient) {}
    void apply_adam(S rate) {
      first_moment += S(0.1) * (gradient - first_moment);
      second_moment += S(0.001) * (gradient.cwiseAbs2() - second_moment);
      value.array() -= rate * first_moment.array() / (second_moment.array().sqrt() + S(1e-8));
    }
  };

  struct Layer {
    ActivationType activation;
    Parameter<Matrix> weights;
    Parameter<Vector> biases;
    Matrix outputs{}, deltas{};
    Vector output{}, delta{};
  };

 public:
  EigenRunner(const Workload& workload, const Data<S>& data)
      : workload_(workload),
        inputs_(data.inputs.data(), workload.sizes.front(), workload.sample_count),
        targets_(data.targets.data(), workload.sizes.back(), workload.sample_count),
        batch_inputs_(inputs_.rows(), workload.batch_size),
        batch_targets_(targets_.rows(), workload.batch_size),
        order_(static_cast<std::size_t>(workload.sample_count)) {
    std::iota(order_.begin(), order_.end(), 0);
    for (std::size_t l = 1; l < workload.sizes.size(); ++l) {
      const Matrix weights = Matrix::Random(workload.sizes[l], workload.sizes[l - 1]) *
                             std::sqrt(3 / S(workload.sizes[l - 1]));
      layers_.push_back({l + 1 < workload.sizes.size() ? workload.hidden : workload.output,
                         Parameter<Matrix>(weights),
                         Parameter<Vector>(Vector::Zero(workload.sizes[l]))});
    }
  }

  double run(Task task) override {
    for (Eigen::Index i = 0; task == Task::predict_chain && i < workload_.sample_count; ++i)
      x_[0] = forward_sample(x_.data())[0];
    if (task == Task::predict_chain) return x_[0];
    const ffwd::detail::FlushDenormalsGuard denormals_guard;
    if (task == Task::epoch) std::shuffle(order_.begin(), order_.end(), random_);
    const Eigen::Index size = task == Task::predict_batch
                                  ? workload_.sample_count / (1 + workload_.sample_count / 1025)
                              : task == Task::epoch || task == Task::steps ? workload_.batch_size
                                                                           : 1;
    Matrix outputs(targets_.rows(), task == Task::predict_batch ? workload_.sample_count : 0);
    double sum = 0;
    for (Eigen::Index i = 0; i + size <= workload_.sample_count; i += size) {
      if (task == Task::epoch) sum += step_shuffled(i);
      if (task == Task::steps)
        sum += step(inputs_.middleCols(i, size), targets_.middleCols(i, size));
      if (task == Task::predict_batch)
        sum += (outputs.middleCols(i, size) = forward(inputs_.middleCols(i, size)))(0, 0);
      if (task == Task::predict_each) sum += Vector(forward_sample(inputs_.col(i).data()))(0);
      if (task == Task::backprop_each) sum += backprop(i);
    }
    return sum;
  }

 private:
  const Matrix& forward(const Eigen::Ref<const Matrix>& x) {
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      Layer& layer = layers_[l];
      layer.outputs.noalias() = layer.weights.value * get_layer_inputs(l, x);
      layer.outputs.colwise() += layer.biases.value;
      activate(layer.activation, layer.outputs);
    }
    return layers_.back().outputs;
  }

  Eigen::Ref<const Matrix> get_layer_inputs(std::size_t l,
                                            const Eigen::Ref<const Matrix>& x) const {
    return l == 0 ? x : Eigen::Ref<const Matrix>(layers_[l - 1].outputs);
  }

  Eigen::Map<const Vector> get_layer_input(std::size_t l, const S* x) const {
    return {l == 0 ? x : layers_[l - 1].output.data(), workload_.sizes[l]};
  }

  const Vector& forward_sample(const S* x) {
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      Layer& layer = layers_[l];
      layer.output = layer.biases.value;
      layer.output.noalias() += layer.weights.value * get_layer_input(l, x);
      activate(layer.activation, layer.output);
    }
    return layers_.back().output;
  }

  // Allocates the gradient, as ffwd's backprop() does.
  double backprop(Eigen::Index sample) {
    layers_.back().delta = forward_sample(inputs_.col(sample).data()) - targets_.col(sample);
    const double cost = layers_.back().delta.squaredNorm() / 2;
    std::vector<std::pair<Matrix, Vector>> gradient(layers_.size());
    for (std::size_t l = layers_.size(); l-- > 0;) {
      Layer& layer = layers_[l];
      apply_derivative(layer.activation, layer.output, layer.delta);
      gradient[l].first.noalias() =
          layer.delta * get_layer_input(l, inputs_.col(sample).data()).transpose();
      gradient[l].second = layer.delta;
      if (l > 0) layers_[l - 1].delta.noalias() = layer.weights.value.transpose() * layer.delta;
    }
    return cost + gradient[0].first(0, 0);
  }

  double step_shuffled(Eigen::Index first) {
    for (Eigen::Index i = 0; i < workload_.batch_size; ++i) {
      const int sample = order_[static_cast<std::size_t>(first + i)];
      batch_inputs_.col(i) = inputs_.col(sample);
      batch_targets_.col(i) = targets_.col(sample);
    }
    return step(batch_inputs_, batch_targets_);
  }

  double step(const Eigen::Ref<const Matrix>& x, const Eigen::Ref<const Matrix>& y) {
    layers_.back().deltas = (forward(x) - y) / S(workload_.batch_size);
    const double cost = layers_.back().deltas.squaredNorm();
    ++step_count_;
    const auto rate = static_cast<S>(
        workload_.uses_adam ? workload_.rate * std::sqrt(1 - std::pow(0.999, step_count_)) /
                                  (1 - std::pow(0.9, step_count_))
                            : workload_.rate);
    for (std::size_t l = layers_.size(); l-- > 0;) {
      Layer& layer = layers_[l];
      apply_derivative(layer.activation, layer.outputs, layer.deltas);
      if (l > 0) layers_[l - 1].deltas.noalias() = layer.weights.value.transpose() * layer.deltas;
      layer.biases.gradient = layer.deltas.rowwise().sum();
      if (workload_.uses_adam) {
        layer.weights.gradient.noalias() = layer.deltas * get_layer_inputs(l, x).transpose();
        layer.weights.apply_adam(rate);
        layer.biases.apply_adam(rate);
      } else {
        layer.weights.value.noalias() -= rate * layer.deltas * get_layer_inputs(l, x).transpose();
        layer.biases.value -= rate * layer.biases.gradient;
      }
    }
    return cost;
  }

  Workload workload_;
  Eigen::Map<const Matrix> inputs_, targets_;
  Vector x_ = inputs_.col(0);
  Matrix batch_inputs_, batch_targets_;
  std::vector<Layer> layers_;
  std::vector<int> order_;
  std::mt19937 random_;
  int step_count_ = 0;
};

}  // namespace

template <class S>
std::unique_ptr<Runner> make_eigen_runner(const Workload& workload, const Data<S>& data) {
  return std::make_unique<EigenRunner<S>>(workload, data);
}

template std::unique_ptr<Runner> make_eigen_runner(const Workload&, const Data<float>&);
template std::unique_ptr<Runner> make_eigen_runner(const Workload&, const Data<double>&);

}  // namespace bench::PEER_FLAGS
