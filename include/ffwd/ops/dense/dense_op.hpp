// A dense layer's product: z = W a + b.
#pragma once

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"
#include "ffwd/ops/dense/gemm_rules.hpp"
#include "ffwd/ops/dense/initialization.hpp"
#include "ffwd/ops/dense/input_rules.hpp"
#include "ffwd/ops/dense/small_rules.hpp"

namespace ffwd::detail {

// Each of its three products is planned by one of three sets of rules: for the network's input
// where that is sparse, for a small product, or for a general GEMM.
template <class S>
class DenseOp : public LinearOp<S> {
 public:
  explicit DenseOp(Index size, bool has_bias = true) : size_(size), has_bias_(has_bias) {}

  std::string_view name() const override { return has_bias_ ? "dense" : "dense-no-bias"; }

  Op<S>::Traits get_traits() const override {
    return {.is_matrix_product = true, .is_dense = true, .is_linear = true};
  }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& tensors) const override {
    this->check_input_count(input_sizes, 1, 1);
    const auto role = get_traits().is_dense ? ParameterRole::Trained : ParameterRole::Constant;
    tensors.push_back({"weight", input_sizes[0], size_, true, role});
    if (has_bias_) tensors.push_back({"bias", 1, size_, false, role});
    return size_;
  }

  void initialize(const Graph<S>& graph, const GraphNode<S>& node, ParameterStore<S>& parameters,
                  Init init, std::uint64_t seed) const override {
    initialize_dense(graph, node, parameters, init, seed);
  }

  // z = W a + b
  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const DenseForward<S> forward{
        builder.get_input(node),
        builder.get_parameter(node, 0),
        builder.is_tangent() ? TensorSlot{} : builder.get_parameter(node, 1),
        builder.allocate_output(node),
        builder.take_fused_activation(node),
        builder.isa};
    if (builder.requires_parameter_gradient(node, 0)) builder.save(node, forward.input);
    if (reads_sparse_input(builder, node)) return plan_csr_forward(builder, forward);
    if (is_small_product(builder, node)) return plan_small_forward(builder, forward);
    plan_gemm_forward(builder, node, forward);
  }

  // ∂C/∂a = Wᵀ δ
  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    if (!builder.requires_input_gradient(node)) return;
    const TensorSlot weights = builder.get_parameter(node, 0);
    const DenseBackward backward{builder.get_output_gradient(node), weights,
                                 builder.take_derivative(node.inputs[0]),
                                 builder.allocate(weights.rows)};
    if (is_small_product(builder, node))
      plan_small_backward(builder, backward);
    else
      plan_gemm_backward(builder, node, backward);
    builder.add_input_gradient(node, 0, backward.grad_input);
  }

  // ∂C/∂W = δ aᵀ and ∂C/∂b = δ
  FFWD_COLD void plan_parameter_gradients(PlanBuilder<S>& builder,
                                          const GraphNode<S>& node) const override {
    if (!builder.requires_parameter_gradient(node, 0)) return;
    const GradientSlot grad_bias =
        builder.is_tangent() ? GradientSlot{} : builder.get_parameter_gradient(node, 1);
    if (reads_sparse_input(builder, node))
      plan_csr_weight_gradient(builder, node);
    else if (is_small_product(builder, node) || is_stored_outer_product(builder))
      return plan_small_parameter_gradients(builder, node, grad_bias);
    else
      plan_gemm_weight_gradient(builder, node);
    if (grad_bias) plan_row_sum(builder, builder.get_output_gradient(node), grad_bias);
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& node,
                       std::span<const Index> inputs) const override {
    return writer.multiply_by_weights(inputs[0], node);
  }

 private:
  Index size_;
  bool has_bias_;
};

}  // namespace ffwd::detail
