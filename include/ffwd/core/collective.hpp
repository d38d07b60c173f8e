// The collective operations that data-parallel training needs.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "ffwd/core/function_ref.hpp"
#include "ffwd/core/index.hpp"

namespace ffwd::detail {

template <class S>
struct Model;

// The base class implements a single process; mpi/communicator.hpp implements it over MPI. Every
// rank must make the same sequence of calls.
template <class S>
class Collective {
 public:
  virtual ~Collective() = default;

  Index rank() const { return rank_; }
  Index size() const { return size_; }

  // True for an MPI communicator, even one of size 1.
  virtual bool is_distributed() const { return false; }

  // Runs `work`, and throws on every rank if it throws on any. All other collective calls must be
  // made inside `work`.
  virtual void run_collectively(const FunctionRef<void()>& work) { work(); }

  // Throws unless every rank has the same weights, activations and scaling, and the same value of
  // `is_single_step`.
  virtual void check_models_match(const Model<S>& /*model*/, bool /*is_single_step*/) {}

  // Replaces `text` on every rank with its value on `root_rank`.
  virtual void broadcast(std::string& /*text*/, Index /*root_rank*/) {}

  // An in-place all-reduce.
  virtual void sum(std::span<double> /*values*/) {}

  // All-reduces `gradient` in place, and returns the sum of `cost`. Throws if `rate` differs
  // between ranks.
  virtual double sum_gradient(std::span<S> /*gradient*/, double cost, double /*rate*/) {
    return cost;
  }

  // The logical OR of `local_value` over all ranks.
  bool any(bool local_value) {
    double count[] = {local_value ? 1.0 : 0.0};
    sum(count);
    return count[0] > 0;
  }

 protected:
  Index rank_ = 0;
  Index size_ = 1;
};

}  // namespace ffwd::detail
