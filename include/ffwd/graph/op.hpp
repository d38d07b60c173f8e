// One type of layer: its shape, its parameters, and the rules by which it is planned and exported.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string_view>

#include "ffwd/graph/index_input.hpp"
#include "ffwd/graph/init.hpp"
#include "ffwd/graph/parameter_store.hpp"

namespace ffwd {

template <std::floating_point S>
class Activation;

namespace detail {

template <class S>
class Op;
template <class S>
class Graph;
template <class S>
class PlanBuilder;
template <class S>
class JetBuilder;
template <class S>
class ExportWriter;
template <class S>
struct GraphNode;

template <class S>
using OpPointer = std::shared_ptr<const Op<S>>;

// An op is immutable, and has no run-time state. Its plan_* rules do not compute: they add calls to
// a PlanBuilder, once for each plan.
template <class S>
class Op {
 public:
  virtual ~Op() = default;

  // Together they identify the op in a file.
  virtual std::string_view name() const = 0;
  virtual List<double> get_settings() const { return {}; }
  virtual std::string_view get_label() const { return {}; }  // a name that the user has chosen

  // Checks the sizes of the inputs, appends the op's tensors, and returns the size of its output.
  virtual Index infer_size(std::span<const Index> input_sizes,
                           List<ParameterInfo>& tensors) const = 0;

  // Appends the inputs of the network that the op reads, unchanged, as indices.
  virtual void list_index_inputs(const Graph<S>& /*graph*/, const GraphNode<S>& /*node*/,
                                 List<IndexInput>& /*inputs*/) const {}

  // Sets the tensors that do not start at zero.
  virtual void initialize(const Graph<S>& /*graph*/, const GraphNode<S>& /*node*/,
                          ParameterStore<S>& /*parameters*/, Init /*init*/,
                          std::uint64_t /*seed*/) const {}

  virtual void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const = 0;

  // The vector-Jacobian product (VJP): from the gradient of the output to those of the inputs.
  virtual void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const = 0;

  // From the gradient of the output to those of the trained tensors, summed over the samples.
  virtual void plan_parameter_gradients(PlanBuilder<S>& /*builder*/,
                                        const GraphNode<S>& /*node*/) const {}

  // One sweep of the Jacobian-vector product (JVP) or of its adjoint. See kernels/jet.hpp.
  virtual void plan_jet(JetBuilder<S>& /*builder*/, const GraphNode<S>& /*node*/) const {
    throw_error({"the layer '", name(),
                 "' has no rule for derivatives with respect to the inputs in a cost, "
                 "nor for Hessians"});
  }

  // Writes the op's formula, and returns the writer's handle of the result.
  virtual Index export_formula(ExportWriter<S>& /*writer*/, const GraphNode<S>& /*node*/,
                               std::span<const Index> /*inputs*/) const {
    throw_error({"cannot export the layer '", name(), "', which has no formula"});
  }

  // For an op that uses batch statistics: applies its inference function to a dense layer's
  // tensors.
  virtual void fold_into_dense(const GraphNode<S>& /*node*/,
                               const ParameterStore<S>& /*parameters*/, const Block<S>& /*weights*/,
                               S* /*bias*/) const {}

  // What the planner's fusion rules, initialization and the checks of options match on.
  struct Traits {
    bool is_matrix_product = false;  // reads its one input only through a GEMM
    bool is_dense = false;           // is such a product, and trained
    bool is_sum = false;
    bool is_concatenation = false;
    bool is_linear = false;          // has no second derivative with respect to its inputs
    bool is_random = false;          // in training
    bool needs_whole_batch = false;  // in training
    bool uses_batch_statistics = false;
    bool lacks_jet_rule = false;
  };
  virtual Traits get_traits() const { return {}; }
  virtual const Activation<S>* get_activation() const { return nullptr; }

 protected:
  // Validates the input count, which may come from a corrupt file.
  void check_input_count(std::span<const Index> input_sizes, Index low, Index high) const {
    const Index count = std::ssize(input_sizes);
    if (count < low || count > high)
      throw_error({"a ", name(), " layer has ", count, " inputs; expected ",
                   high > low ? "at least " : "", low});
  }
};

// One use of an op. Value 0 is the graph's input, and value i + 1 is the output of node i.
template <class S>
struct GraphNode {
  const Op<S>* op;
  List<Index> inputs;      // value indices
  List<Index> parameters;  // tensor indices
  Index size = 0;          // of its output
  Index index = 0;
  Index layer = 0;

  Index output() const { return index + 1; }
};

}  // namespace detail
}  // namespace ffwd
