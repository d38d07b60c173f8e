// The interface through which an op plans one sweep of a jet. kernels/jet.hpp has the equations.
#pragma once

#include "ffwd/graph/plan_builder.hpp"

namespace ffwd::detail {

// Each component of the jet has its own copy of the workspace, so a slot addresses them all.
template <class S>
class JetBuilder {
 public:
  PlanBuilder<S>& plan;
  const JetLayout layout;
  Sweep sweep = Sweep::Primal;

  // A call that is added to `plan` during a tangent sweep is repeated for each tangent, except
  // while one of these exists.
  class AllComponents {
   public:
    explicit AllComponents(JetBuilder& builder) : repeats_(builder.plan.repeats_for_tangents_) {}
    AllComponents(const AllComponents&) = delete;
    AllComponents& operator=(const AllComponents&) = delete;
    ~AllComponents() { repeats_ = previous_; }

   private:
    bool& repeats_;
    bool previous_ = std::exchange(repeats_, false);
  };

  // Adds function(frame), which handles all the components at once.
  template <class Function>
  void add_call(const CallInfo& info, const Function& function) {
    const AllComponents all_components(*this);
    plan.add_call(info, 1,
                  [function](Frame<S>& frame, const TaskInfo& /*task*/) { function(frame); });
  }

  // The slots of the current sweep, for a node with one input. Its result is the node's output in a
  // forward sweep, and otherwise a new slot, which the rule must add to the input's gradient.
  struct Slots {
    Slot input, grad_primal, grad_tangents, result;

    JetPointers<S> get_pointers(const Frame<S>& frame, Index row = 0) const {
      const Index offset = row * input.stride;
      return {frame.data(input) + offset, frame.data(grad_primal) + offset,
              frame.data(grad_tangents) + offset, frame.data(result) + offset};
    }
  };

  Slots get_slots(const GraphNode<S>& node) {
    return {plan.get_input(node), get_primal_gradient(node), get_tangent_gradient(node),
            is_forward() ? plan.allocate_output(node) : plan.allocate(node.size)};
  }

  Slot get_primal_gradient(const GraphNode<S>& node) const {
    return plan.values_[node.output()].gradients[0];
  }
  Slot get_tangent_gradient(const GraphNode<S>& node) const {
    return plan.values_[node.output()].gradients[1];
  }
  bool is_forward() const { return sweep <= Sweep::Tangent; }

  // The rule of an activation. It is here, and not in the op, so that only a program that plans
  // jets compiles automatic differentiation.
  virtual void plan_activation(const GraphNode<S>& node) = 0;

 protected:
  JetBuilder(PlanBuilder<S>& builder, const JetLayout& jet_layout)
      : plan(builder), layout(jet_layout) {}
  ~JetBuilder() = default;
};

// An op that is linear in its inputs, apart from a bias. Its JVP is its forward rule without the
// bias, and the adjoint of that is its backward rule.
template <class S>
class LinearOp : public Op<S> {
 public:
  FFWD_COLD void plan_jet(JetBuilder<S>& builder, const GraphNode<S>& node) const final {
    builder.is_forward() ? this->plan_forward(builder.plan, node)
                         : this->plan_backward(builder.plan, node);
  }

  Op<S>::Traits get_traits() const override { return {.is_linear = true}; }
};

}  // namespace ffwd::detail
