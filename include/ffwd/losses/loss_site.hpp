// The value of a graph that a cost reads, and whether the cost suits the activation there. cost.hpp
// includes this.
#pragma once

#include "ffwd/graph/frame.hpp"
#include "ffwd/graph/graph.hpp"
#include "ffwd/losses/cost.hpp"
namespace ffwd::detail {

template <class S>
bool is_probability(const Activation<S>& activation) {
  return !activation.is_elementwise() || activation.template is<Sigmoid>();
}

template <class S>
struct LossSite {
  const Graph<S>& graph;
  const Cost<S>& cost;
  const Activation<S>& activation;  // that produces the outputs
  Index size;
  // Cross-entropy is fused with the activation: it reads the logits, so it never takes log 0.
  bool uses_logits;
  Index value;  // that the cost reads

  // For one head of a PerHead cost.
  Index head_index = -1;
  Index first_output = 0;
  Index first_col = 0;  // of `value`
};

// The site of a cost on `size` elements of `value`, which `activation` has produced.
template <class S>
LossSite<S> make_loss_site(const Graph<S>& graph, const Cost<S>& cost,
                           const Activation<S>& activation, Index value, Index size) {
  const bool uses_logits =
      cost.is_cross_entropy() || (cost.is_default() && is_probability(activation));
  if (uses_logits && is_probability(activation)) value = graph.nodes()[value - 1].inputs[0];
  return {graph, cost, activation, size, uses_logits, value};
}

template <class S>
LossSite<S> get_loss_site(const Graph<S>& graph, const Cost<S>& cost) {
  return make_loss_site(graph, cost, graph.output_activation(), graph.output_value(),
                        graph.output_size());
}

// The default cost is Quadratic, except on probabilities.
template <class S>
bool is_quadratic_loss(const Graph<S>& graph, const Cost<S>& cost) {
  return cost.is_quadratic() && !get_loss_site(graph, cost).uses_logits;
}

// One head of a PerHead cost.
template <class S>
struct CostHead {
  Cost<S> cost;
  double weight;
  Index first_output, output_count;
  Index first_target, target_count;
};

// The engine's view of a PerHead cost. per_head.hpp implements it, so only a program that names
// PerHead compiles that.
template <class S>
class MultiHeadCost {
 public:
  using TargetCheck = void (*)(Isa, const Activation<S>&, const SampleView<S>&, const Cost<S>&);

  List<CostHead<S>> heads;
  std::uint64_t plan_key = 0;  // a hash of all that a plan depends on

  virtual ~MultiHeadCost() = default;

  virtual Index get_target_size(Index output_size) const = 0;
  virtual void check_sites(const Graph<S>& graph) const = 0;

  // Calls check_head() on each head's targets.
  virtual void check_targets(Isa isa, const Graph<S>& graph, const ModelScaling<S>& scaling,
                             const SampleView<S>& targets, TargetCheck check_head) const = 0;

  // The value that each head reads.
  virtual List<Index> get_values(const Graph<S>& graph) const = 0;
  virtual void plan(PlanBuilder<S>& builder) const = 0;

  // Runs `kernel` on a frame that has the cost, the targets and the weight of one head.
  virtual void run_call(Index head_index, Call<S>::Kernel kernel, const Call<S>& call,
                        Frame<S>& frame, const TaskInfo& task) const = 0;
};

template <class S>
FFWD_NOINLINE void check_cost(const LossSite<S>& site) {
  const Cost<S>& cost = site.cost;
  const Activation<S>& activation = site.activation;
  if (cost.multi_head() != nullptr) return cost.multi_head()->check_sites(site.graph);

  if (site.uses_logits && !is_probability(activation))
    throw_error(
        {"CrossEntropy needs a Softmax or Sigmoid output, but the output is ", activation.name()});
  if (!site.uses_logits && !cost.is_vector_cost() && activation.template is<LogSoftmax>())
    throw_error({"a LogSoftmax output needs CrossEntropy, not ", cost.name()});
  if (cost.is_masked() && !activation.is_elementwise() && !cost.is_vector_cost())
    throw_error({"the targets of a ", activation.name(),
                 " output cannot be masked one by one; leave out the samples"});
  if (cost.needs_positive_outputs() && activation.range().low < 0)
    throw_error(
        {"the ", cost.name(),
         " cost needs a positive output, such as Exponential or Softplus, but the output is ",
         activation.name()});
}

}  // namespace ffwd::detail
