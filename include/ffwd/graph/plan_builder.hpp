// The interface through which an op's rules add calls to a plan, and obtain memory for them.
#pragma once

#include <array>

#include "ffwd/core/thread_context.hpp"
#include "ffwd/graph/call_list.hpp"
#include "ffwd/graph/graph.hpp"
#include "ffwd/graph/plan_options.hpp"
#include "ffwd/graph/slot_allocator.hpp"

namespace ffwd::detail {

// An activation that is applied to each tile of a matrix product, and where it saves f'(z).
template <class S>
struct FusedActivation {
  const Activation<S>* activation = nullptr;
  Slot derivative;
};

// Where a call writes the gradient of one tensor.
struct GradientSlot {
  enum class Mode : unsigned char { Stored, AddedToStored, Temporary, AddedToTemporary };

  TensorSlot slot;
  Mode mode = Mode::Stored;

  explicit operator bool() const { return static_cast<bool>(slot); }

  template <class S>
  Block<S> get_block(const Frame<S>& frame) const {
    return slot.in(mode < Mode::Temporary ? frame.gradients.values : frame.workspace);
  }

  template <class S>
  bool accumulates(const Frame<S>& frame) const {
    return mode == Mode::Stored ? frame.gradients.accumulates : mode != Mode::Temporary;
  }

  // Stores or adds `values` as the columns from `first_col` on.
  template <class S>
  void write(Isa isa, const Frame<S>& frame, const Block<S>& values, Index first_col = 0) const {
    const Block<S> to = get_block(frame).slice(0, first_col, values.rows, values.cols);
    if (accumulates(frame))
      Elementwise<S>::add(isa, values, to, to);
    else
      Elementwise<S>::copy(isa, values, to);
  }
};

// What the plan does to its input before the first GEMM, apart from copying it.
struct InputFusion {
  // The means are subtracted after the GEMM, as a rank-one correction, which keeps the input's
  // zeros. An extra row of the
  // input holds −mean / deviation.
  bool defers_centering = false;
  // Where the nonzeros are listed, if the batch has few. Then no copy is made.
  Slot nonzero_list{};
  Index nonzero_block_size = 0;  // the inputs in each list
  Index k_partition_count = 1;   // for split-K
};

// A slot that a rule allocates is dead at the rule's end, unless the rule makes it an output or a
// gradient, or saves it. runtime/planner.hpp calls the rules.
template <class S>
class PlanBuilder {
 public:
  const Graph<S>& graph;
  const Isa isa;
  const PlanOptions<S> options;
  InputFusion input_fusion;
  // A loss must detect a non-finite input, which an activation does while it saves its derivative.
  bool has_loss = false;
  List<Index> low_precision_layers;  // those with a product in lower precision

  PlanBuilder(const PlanBuilder&) = delete;
  PlanBuilder& operator=(const PlanBuilder&) = delete;

  // Adds function(frame, task), which captures only trivially copyable values.
  template <class Function>
  void add_call(const CallInfo& info, Index task_count, const Function& function) {
    add_kernel(info, task_count, function,
               [](const Call<S>& call, Frame<S>& frame, const TaskInfo& task) {
                 call.template get_arguments<Function>()(frame, task);
               });
  }

  // Adds function(row_range), for work on samples that are independent.
  template <class Function>
  void add_row_call(const CallInfo& info, const Function& function) {
    add_kernel(info, get_task_count(16 * options.rows * info.n, options.max_task_count), function,
               [](const Call<S>& call, Frame<S>& frame, const TaskInfo& task) {
                 if (const RowRange<S> rows{frame, task}; rows.count > 0)
                   call.template get_arguments<Function>()(rows);
               });
  }

  template <class Arguments>
  void add_kernel(const CallInfo& info, Index task_count, const Arguments& arguments,
                  Call<S>::Kernel kernel) {
    static_assert(std::is_trivially_copy_constructible_v<Arguments> &&
                  alignof(Arguments) <= alignof(Index));
    calls_.add(info, kernel, &arguments, sizeof arguments, task_count, repeats_for_tangents_);
  }

  // Memory for `cols` values of each sample, or for one matrix.
  FFWD_COLD Slot allocate(Index cols) {
    return allocate_matrix(options.rows + (input_fusion.defers_centering ? 1 : 0), cols);
  }

  FFWD_COLD Slot allocate_matrix(Index rows, Index cols) {
    // An odd number of cache lines keeps slots out of each other's cache sets.
    const Index lines = get_padded_size<S>(rows, cols) / cache_line_elements<S>;
    Slot slot = slots_.allocate((rows > 1 ? lines | 1 : lines) * cache_line_elements<S>);
    slot.cols = static_cast<int>(cols);
    slot.stride = static_cast<int>(get_padded_stride<S>(cols));
    temporaries_.push_back(slot);
    return slot;
  }

  FFWD_COLD void plan_clear(const Slot& slot) {
    add_row_call({"clear", slot.cols}, [=](const RowRange<S>& rows) { clear(rows[slot]); });
  }

  void reserve_scratch(Index size) { scratch_size_ = max_index(scratch_size_, size); }

  // Keeps an object that calls point to alive as long as the plan.
  FFWD_COLD void keep_alive(std::shared_ptr<const void> object) {
    resources_.push_back(std::move(object));
  }

  // The values.

  Slot get_value(Index value) const { return values_[value].slot; }
  Slot get_input(const GraphNode<S>& node, Index i = 0) const { return get_value(node.inputs[i]); }

  FFWD_COLD TensorSlot get_parameter(const GraphNode<S>& node, Index i) const {
    if (i >= node.parameters.count()) return {};
    const ParameterInfo& tensor = get_tensor(node, i);
    return {tensor.offset, static_cast<int>(tensor.rows), static_cast<int>(tensor.cols),
            static_cast<int>(tensor.stride)};
  }

  const ParameterInfo& get_tensor(const GraphNode<S>& node, Index i) const {
    return graph.parameter_layout()->tensors[node.parameters[i]];
  }

  FFWD_COLD Slot allocate_output(const GraphNode<S>& node) {
    return is_tangent_ ? get_value(node.output()) : set_output(node, allocate(node.size));
  }

  // The same, but it may be the memory of input `i`, if nothing else reads that.
  FFWD_COLD Slot allocate_output_in_place(const GraphNode<S>& node, Index i = 0) {
    const Value& input = values_[node.inputs[i]];
    const bool is_dead = input.remaining_uses == 1 && slots_.has_single_reference(input.slot);
    return is_dead ? set_output(node, input.slot) : allocate_output(node);
  }

  FFWD_COLD Slot set_output(const GraphNode<S>& node, const Slot& slot) {
    slots_.retain(slot);
    return values_[node.output()].slot = slot;
  }

  // Keeps `slot` for the node's later rules.
  FFWD_COLD void save(const GraphNode<S>& node, const Slot& slot) {
    slots_.retain(slot);
    values_[node.output()].saved.push_back(slot);
  }

  const List<Slot>& get_saved(const GraphNode<S>& node) const {
    return values_[node.output()].saved;
  }

  // The activation of an activation node, at the address that calls must use.
  const Activation<S>* get_activation(const GraphNode<S>& node) const {
    return options.mutable_activations == nullptr ? node.op->get_activation()
                                                  : options.mutable_activations + node.layer;
  }

  // The activation, if any, that the planner has chosen to fuse into this node's matrix product.
  FFWD_COLD FusedActivation<S> take_fused_activation(const GraphNode<S>& node) {
    if (!values_[node.output()].fuses_activation) return {};
    const GraphNode<S>& consumer = graph.get_last_consumer(node.output());
    values_[consumer.output()].is_fused = true;
    return {get_activation(consumer), allocate_derivative(consumer)};
  }

  // The gradients.

  bool requires_gradient(Index value) const { return values_[value].requires_gradient; }
  bool requires_input_gradient(const GraphNode<S>& node, Index i = 0) const {
    return requires_gradient(node.inputs[i]);
  }

  FFWD_COLD bool requires_parameter_gradient(const GraphNode<S>& node, Index i) const {
    if (!options.has_parameter_gradients || i >= node.parameters.count()) return false;
    const ParameterInfo& tensor = get_tensor(node, i);
    return tensor.is_trained() &&
           (options.layer_rates.empty() || options.layer_rates.data()[tensor.dense_index] > 0);
  }

  // For a node whose VJP only multiplies by a saved factor, such as f'(z): the memory of that
  // factor, or an empty slot if no gradient is required. A consumer may take over the
  // multiplication.
  FFWD_COLD Slot allocate_derivative(const GraphNode<S>& node) {
    const Slot derivative =
        requires_input_gradient(node) || has_loss ? allocate(node.size) : Slot{};
    if (derivative) set_derivative(node, derivative);
    return derivative;
  }

  FFWD_COLD void set_derivative(const GraphNode<S>& node, const Slot& derivative) {
    slots_.retain(derivative);
    values_[node.output()].derivative = derivative;
  }

  // Empty if a consumer has taken it.
  Slot get_derivative(const GraphNode<S>& node) const { return values_[node.output()].derivative; }

  // If the result is not empty, the caller must multiply the gradient of `value` by it.
  FFWD_COLD Slot take_derivative(Index value) {
    Value& state = values_[value];
    return state.use_count == 1 && state.allows_derivative_fusion
               ? std::exchange(state.derivative, {})
               : Slot{};
  }

  Slot get_gradient(Index value) const { return values_[value].gradients[is_tangent_ ? 1 : 0]; }
  Slot get_output_gradient(const GraphNode<S>& node) const { return get_gradient(node.output()); }

  // A new slot like `gradient`, or `gradient` itself if nothing else reads it.
  FFWD_COLD Slot allocate_gradient_in_place(const Slot& gradient) {
    return slots_.has_single_reference(gradient) ? gradient : allocate(gradient.cols);
  }

  // Adds `term` to the gradient of a value. The first term is not copied.
  FFWD_COLD void add_gradient(Index value, const Slot& term) {
    if (!requires_gradient(value)) return;
    Slot& gradient = values_[value].gradients[is_tangent_ ? 1 : 0];
    const Slot previous = gradient;
    const Slot sum = previous ? allocate_gradient_in_place(previous) : term;
    slots_.retain(gradient = sum);
    if (!previous) return;
    const bool repeats = std::exchange(repeats_for_tangents_, is_tangent_);
    add_row_call({"add gradients", sum.cols},
                 [previous, term, sum, kernel_isa = isa](const RowRange<S>& rows) {
                   Elementwise<S>::add(kernel_isa, rows[previous], rows[term], rows[sum]);
                 });
    repeats_for_tangents_ = repeats;
    slots_.release(previous);
  }

  void add_input_gradient(const GraphNode<S>& node, Index i, const Slot& term) {
    add_gradient(node.inputs[i], term);
  }

  // Whether the rule may give the gradient of tensor `i` to the sink itself, tile by tile.
  bool can_fuse_update(const GraphNode<S>& node, Index i) const {
    return options.update_fusion != UpdateFusion::None && get_tensor(node, i).use_count == 1;
  }

  // Otherwise it writes the gradient here. The slot is empty if no gradient is required.
  FFWD_COLD GradientSlot get_parameter_gradient(const GraphNode<S>& node, Index i) {
    using Mode = GradientSlot::Mode;
    if (!requires_parameter_gradient(node, i)) return {};
    TensorState& state = tensors_[node.parameters[i]];
    GradientSlot result{get_parameter(node, i),
                        state.write_count > 0 ? Mode::AddedToStored : Mode::Stored};
    if (options.update_fusion != UpdateFusion::None) {
      if (state.write_count == 0)
        slots_.retain(state.temporary = allocate_matrix(result.slot.rows, result.slot.cols));
      result.slot.offset = state.temporary.offset;
      result.mode = state.write_count > 0 ? Mode::AddedToTemporary : Mode::Temporary;
    }
    ++state.write_count;
    return result;
  }

  // Returns an index into Frame::row_sparse_gradients.
  Index add_row_sparse_gradient() { return row_sparse_count_++; }

  // Whether the rule is being planned for the tangents of a jet, which have no biases.
  bool is_tangent() const { return is_tangent_; }

 protected:
  friend class JetBuilder<S>;

  struct Value {
    Slot slot;
    std::array<Slot, 2> gradients;  // of the primal and of the tangents
    Slot derivative;
    List<Slot> saved;
    Index use_count = 0;
    Index remaining_uses = 0;
    bool requires_gradient = false;
    bool fuses_activation = false;
    bool is_fused = false;
    bool allows_derivative_fusion = false;
  };

  struct TensorState {
    Index write_count = 0;
    Slot temporary;
  };

  FFWD_COLD PlanBuilder(const Graph<S>& planned_graph, Isa instruction_set,
                        const PlanOptions<S>& plan_options)
      : graph(planned_graph),
        isa(instruction_set),
        options(plan_options),
        values_(graph.nodes().size() + 1),
        tensors_(graph.parameter_layout()->tensors.size()) {}
  FFWD_COLD ~PlanBuilder() = default;

  CallList<S> calls_;
  SlotAllocator slots_;
  List<Value> values_;
  List<TensorState> tensors_;
  List<Slot> temporaries_;  // of the current rule
  List<std::shared_ptr<const void>> resources_;
  Index scratch_size_ = 0;
  Index row_sparse_count_ = 0;
  bool is_tangent_ = false;
  bool repeats_for_tangents_ = false;
};

}  // namespace ffwd::detail
