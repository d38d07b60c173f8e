// The slots that the calls of a dense layer are bound to.
#pragma once

#include "ffwd/graph/plan_builder.hpp"
#include "ffwd/ops/activations/activation.hpp"

namespace ffwd::detail {

template <class S>
struct DenseForward {
  Slot input;
  TensorSlot weights;
  TensorSlot bias;
  Slot output;
  FusedActivation<S> fused;
  Isa isa;

  const char* get_fusion_name() const { return fused.activation == nullptr ? "" : "activation"; }

  // Applies the fused activation, if any, in place to a tile of the output.
  FFWD_INLINE void activate(Frame<S>& frame, const Block<S>& tile) const {
    if (fused.activation == nullptr ||
        (!fused.derivative && fused.activation->template is<Identity>()))
      return;
    S* const derivative =
        fused.derivative ? tile.data + (fused.derivative.offset - output.offset) : nullptr;
    frame.record_finiteness(fused.activation->apply(isa, tile.data, tile, derivative));
  }
};

struct DenseBackward {
  Slot grad_output;
  TensorSlot weights;
  Slot derivative;  // of the input's activation, if the product is multiplied by it
  Slot grad_input;

  const char* get_fusion_name() const { return derivative ? "derivative" : ""; }
};

// The offset of the prepacked, reduced-precision weights of `node`, or -1.
template <class S>
Index get_prepacked_offset(const PlanBuilder<S>& builder, const GraphNode<S>& node) {
  const std::span<const Index> offsets = builder.options.prepacked_offsets;
  return offsets.empty() ? -1 : offsets.data()[node.parameters[0]];
}

template <class S>
InputFusion get_input_fusion(const PlanBuilder<S>& builder, const GraphNode<S>& node) {
  return node.inputs[0] == 0 ? builder.input_fusion : InputFusion{};
}

}  // namespace ffwd::detail
