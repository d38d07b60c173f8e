// The definition of a benchmark workload, and the interface that each implementation provides.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace bench {

enum class ActivationType { sigmoid, relu, tanh, softsign, identity, softmax };
enum class InputType { dense, half_zero, one_hot, mnist, words };
enum class PrecisionType { full, bfloat16, int8, int16 };
enum class LossTarget {
  values,
  jacobians,
  laplacian
};  // the quantity that the cost compares with the targets

// The cost is cross-entropy after softmax, and otherwise quadratic.
struct Workload {
  std::string name;
  std::vector<std::ptrdiff_t> sizes;
  ActivationType hidden = ActivationType::relu;
  ActivationType output = ActivationType::identity;
  bool uses_adam = true;
  double rate = 0.001;
  std::ptrdiff_t batch_size = 32;
  std::ptrdiff_t sample_count = 0;
  InputType inputs = InputType::dense;

  // If nonzero, `sizes` is {inputs, residual stream, hidden layer of each pre-norm block, outputs}.
  // The Eigen peer does not support this.
  int residual_block_count = 0;

  // Only the ffwd runner uses these.
  bool is_sparse = false;  // passes the inputs as a sparse matrix
  PrecisionType precision = PrecisionType::full;
  LossTarget loss_target = LossTarget::values;
};

// Each sample is contiguous.
template <class S>
struct Data {
  std::vector<S> inputs;
  std::vector<S> targets;

  // For InputType::words, `inputs`, `starts` and `rows` are the arrays of a CSC matrix.
  std::vector<int> starts, rows, labels;
};

// Each task is one pass over the data. In a chain, each call depends on the previous result.
enum class Task {
  epoch,
  steps,
  predict_batch,
  predict_each,
  backprop_each,
  predict_chain,
  gradient_chain
};

struct Runner {
  virtual ~Runner() = default;
  virtual double run(Task task) = 0;  // The result prevents dead-code elimination.
};

template <class S>
std::unique_ptr<Runner> make_ffwd_runner(const Workload& workload, const Data<S>& data,
                                         int threads);

// eigen_peer.cpp, once for each set of compiler flags.
#define BENCH_DECLARE_PEER(flags)                                                           \
  namespace flags {                                                                         \
  template <class S>                                                                        \
  std::unique_ptr<Runner> make_eigen_runner(const Workload& workload, const Data<S>& data); \
  }
BENCH_DECLARE_PEER(native)
BENCH_DECLARE_PEER(avx2)
BENCH_DECLARE_PEER(plain)

template <class S>
Data<S> make_data(const Workload& workload);

}  // namespace bench
