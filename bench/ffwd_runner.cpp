// The benchmark runners for ffwd, which use only its public API.
#include <Eigen/SparseCore>
#include <ffwd/conditions.hpp>
#include "workload.hpp"

namespace bench {
namespace {

// Represents a user-defined activation.
struct Softsign {
  template <class T>
  T value(T z) const {
    return z / (1 + ffwd::abs(z));
  }
  template <class T>
  T derivative(T /*z*/, T a) const {
    return (1 - ffwd::abs(a)) * (1 - ffwd::abs(a));
  }
};

template <class S>
ffwd::Activation<S> make_activation(ActivationType type) {
  switch (type) {
    case ActivationType::sigmoid: return ffwd::Sigmoid{};
    case ActivationType::relu: return ffwd::Relu{};
    case ActivationType::tanh: return ffwd::Tanh{};
    case ActivationType::softsign: return Softsign{};
    case ActivationType::softmax: return ffwd::Softmax{};
    default: return ffwd::Identity{};
  }
}

template <class S>
ffwd::Network<S> make_network(const Workload& workload) {
  using namespace ffwd;
  const std::vector<Index>& sizes = workload.sizes;
  if (workload.residual_block_count == 0)
    return Network<S>(sizes, {.hidden = make_activation<S>(workload.hidden),
                              .output = make_activation<S>(workload.output)});
  std::vector<Layer<S>> layers{Dense{sizes[1]}};
  for (int i = 0; i < workload.residual_block_count; ++i)
    layers.emplace_back(Residual{LayerNorm{}, Dense{sizes[2], make_activation<S>(workload.hidden)},
                                 Dense{sizes[1]}});
  layers.insert(layers.end(), {LayerNorm{}, Dense{sizes[3]}});
  return {sizes[0], layers};
}

ffwd::Precision get_precision(const Workload& workload) {
  switch (workload.precision) {
    case PrecisionType::bfloat16: return ffwd::Precision::Bfloat16;
    case PrecisionType::int16: return ffwd::Precision::Int16;
    case PrecisionType::int8: return ffwd::Precision::Int8;
    default: return ffwd::Precision::Full;
  }
}

template <class S>
ffwd::TrainOptions<S> make_options(const Workload& workload, int threads) {
  ffwd::TrainOptions<S> options{.batch_size = workload.batch_size,
                                .optimizer = ffwd::Sgd{.rate = workload.rate},
                                .threads = threads};
  if (workload.output != ActivationType::softmax) options.cost = ffwd::Quadratic{};
  if (workload.uses_adam) options.optimizer = ffwd::Adam{.rate = workload.rate};
  if (workload.inputs == InputType::words)
    options.optimizer = ffwd::SparseAdam{.rate = workload.rate};
  if (workload.precision != PrecisionType::int8) options.precision = get_precision(workload);
  return options;
}

// Training only.
template <class S>
class SparseRunner final : public Runner {
 public:
  SparseRunner(const Workload& workload, const Data<S>& data, int threads)
      : data_(data),
        net_(make_network<S>(workload)),
        trainer_(net_, make_options<S>(workload, threads)) {
    if (data.starts.empty()) {
      inputs_ = ffwd::samples(data.inputs, workload.sizes.front()).sparseView();
    } else {
      inputs_ = Eigen::Map<const Eigen::SparseMatrix<S>>(
          workload.sizes.front(), workload.sample_count, data.starts.back(), data.starts.data(),
          data.rows.data(), data.inputs.data());
    }
  }

  double run(Task /*task*/) override {
    if (data_.targets.empty()) return trainer_.epoch(inputs_, data_.labels);
    return trainer_.epoch(inputs_, ffwd::samples(data_.targets, net_.output_size()));
  }

 private:
  const Data<S>& data_;
  Eigen::SparseMatrix<S> inputs_;
  ffwd::Network<S> net_;
  ffwd::Trainer<S> trainer_;
};

// Training only. The target Jacobians are the inputs; the target Laplacian is their product.
template <class S>
class DerivativeRunner final : public Runner {
 public:
  DerivativeRunner(const Workload& workload, const Data<S>& data, int threads)
      : inputs_(ffwd::samples(data.inputs, workload.sizes.front())),
        targets_(ffwd::samples(data.targets, workload.sizes.back())),
        poisson_(inputs_, [](const auto& u,
                             const auto& x) { return u.dd(0, 0) + u.dd(1, 1) - x[0] * x[1]; }),
        net_(make_network<S>(workload)),
        has_jacobians_(workload.loss_target == LossTarget::jacobians),
        trainer_(net_, make_derivative_options(workload, threads)) {}

  double run(Task /*task*/) override {
    return has_jacobians_ ? trainer_.epoch(inputs_, targets_) : trainer_.epoch(poisson_);
  }

 private:
  ffwd::TrainOptions<S> make_derivative_options(const Workload& workload, int threads) const {
    ffwd::TrainOptions<S> options = make_options<S>(workload, threads);
    options.cost = {};
    if (has_jacobians_) options.target_jacobians = inputs_;
    return options;
  }

  Eigen::Map<const ffwd::Matrix<S>> inputs_;
  Eigen::Map<const ffwd::Matrix<S>> targets_;
  ffwd::Condition poisson_;
  ffwd::Network<S> net_;
  bool has_jacobians_;
  ffwd::Trainer<S> trainer_;
};

template <class S>
class DenseRunner final : public Runner {
 public:
  DenseRunner(const Workload& workload, const Data<S>& data, int threads)
      : inputs_(ffwd::samples(data.inputs, workload.sizes.front())),
        targets_(ffwd::samples(data.targets, workload.sizes.back())),
        net_(make_network<S>(workload)),
        options_(make_options<S>(workload, threads)),
        trainer_(net_, options_),
        predictor_(net_, {.precision = get_precision(workload)}),
        is_low_precision_(workload.precision != PrecisionType::full),
        x_(inputs_.col(0)),
        y_(targets_.col(0)),
        gradient_(x_) {}

  double run(Task task) override {
    if (task >= Task::predict_chain) return run_chain(task);
    if (task == Task::epoch) return trainer_.epoch(inputs_, targets_);
    if (task == Task::predict_batch && is_low_precision_) {
      ffwd::Matrix<S> outputs(targets_.rows(), targets_.cols());
      predictor_(inputs_, outputs);
      return outputs(0, 0);
    }
    if (task == Task::predict_batch)
      return net_.feedforward(inputs_, {.threads = options_.threads})(0, 0);
    const ffwd::Index step = task == Task::steps ? ffwd::Index{options_.batch_size} : 1;
    double sum = 0;
    for (ffwd::Index i = 0; i + step <= inputs_.cols(); i += step) {
      sum += task == Task::steps
                 ? trainer_.step(inputs_.middleCols(i, step), targets_.middleCols(i, step))
             : task == Task::predict_each
                 ? net_.feedforward(inputs_.col(i))(0)
                 : net_.backprop(inputs_.col(i), targets_.col(i), options_.cost).cost();
    }
    return sum;
  }

 private:
  double run_chain(Task task) {
    for (ffwd::Index i = 0; i < inputs_.cols(); ++i) {
      if (task == Task::predict_chain)
        predictor_(x_, y_);
      else
        predictor_.input_gradient(x_, targets_.col(0), gradient_);
      x_[0] = task == Task::predict_chain ? y_[0] : gradient_[0];
    }
    return x_[0];
  }

  Eigen::Map<const ffwd::Matrix<S>> inputs_;
  Eigen::Map<const ffwd::Matrix<S>> targets_;
  ffwd::Network<S> net_;
  ffwd::TrainOptions<S> options_;
  ffwd::Trainer<S> trainer_;
  ffwd::Predictor<S> predictor_;
  bool is_low_precision_;
  ffwd::Vector<S> x_, y_, gradient_;
};

}  // namespace

template <class S>
std::unique_ptr<Runner> make_ffwd_runner(const Workload& workload, const Data<S>& data,
                                         int threads) {
  if (workload.loss_target != LossTarget::values)
    return std::make_unique<DerivativeRunner<S>>(workload, data, threads);
  if (workload.is_sparse) return std::make_unique<SparseRunner<S>>(workload, data, threads);
  return std::make_unique<DenseRunner<S>>(workload, data, threads);
}

template std::unique_ptr<Runner> make_ffwd_runner(const Workload&, const Data<float>&, int);
template std::unique_ptr<Runner> make_ffwd_runner(const Workload&, const Data<double>&, int);

}  // namespace bench
