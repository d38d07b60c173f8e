// A table of trained vectors. Each input is an index, and the output is their vectors in order.
#pragma once

#include <limits>

#include "ffwd/core/random.hpp"
#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"
#include "ffwd/kernels/row_access.hpp"
#include "ffwd/kernels/row_sparse_gradient.hpp"

namespace ffwd::detail {

// Integers in the memory of a slot.
template <class S>
struct IndexBlock {
  Block<S> block;

  int* row(Index r) const { return reinterpret_cast<int*>(block.row(r)); }
};

}  // namespace ffwd::detail

#define FFWD_EACH_ISA "ffwd/ops/embedding.inc"
#include "ffwd/simd/each_isa.hpp"

namespace ffwd::detail {

// The output is piecewise constant, so its derivatives with respect to the input are zero.
template <class S>
class EmbeddingOp final : public LinearOp<S> {
 public:
  EmbeddingOp(Index row_count, Index size) : row_count_(row_count), size_(size) {}

  std::string_view name() const override { return "embedding"; }
  List<double> get_settings() const override {
    return {static_cast<double>(row_count_), static_cast<double>(size_)};
  }

  // Only a step on one micro-batch can update rows without storing a gradient of the whole table.
  Op<S>::Traits get_traits() const override {
    return {.is_linear = true, .needs_whole_batch = true};
  }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& tensors) const override {
    this->check_input_count(input_sizes, 1, 1);
    constexpr Index max_row_count = sizeof(S) == 4 ? Index{1} << 24 : max_parameter_count;
    if (row_count_ < 1 || row_count_ > max_row_count)
      throw_error({"the count of an Embedding is ", row_count_, "; expected 1 to ", max_row_count,
                   ", so that the network's scalar holds every index"});
    if (size_ < 1 || size_ > max_parameter_count / input_sizes[0])
      throw_error({"the size of an Embedding is ", size_, "; expected 1 to ",
                   max_parameter_count / input_sizes[0]});
    tensors.push_back({"weight", row_count_, size_, true, ParameterRole::Trained, true});
    return input_sizes[0] * size_;
  }

  FFWD_COLD void list_index_inputs(const Graph<S>& graph, const GraphNode<S>& node,
                                   List<IndexInput>& inputs) const override {
    for (const Index column : trace_elements(graph, node.inputs[0])) {
      if (column >= 0) inputs.push_back({column, row_count_});
    }
  }

  FFWD_COLD void initialize(const Graph<S>& /*graph*/, const GraphNode<S>& node,
                            ParameterStore<S>& parameters, Init /*init*/,
                            std::uint64_t seed) const override {
    const Block<S> table = parameters[node.parameters[0]];
    Random random(mix(seed, static_cast<std::uint64_t>(node.layer)));
    for (Index row = 0; row < table.rows; ++row) {
      for (Index col = 0; col < table.cols; ++col)
        table.row(row)[col] = static_cast<S>(random.normal());
    }
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Slot output = builder.allocate_output(node);
    if (builder.is_tangent()) return builder.plan_clear(output);
    const Slot input = builder.get_input(node);
    const Slot indices = builder.allocate(input.cols);
    if (builder.requires_parameter_gradient(node, 0)) builder.save(node, indices);
    const TensorSlot table = builder.get_parameter(node, 0);
    const auto gather = FFWD_SELECT_KERNEL(S, builder.isa, gather_table_rows<S>);
    builder.add_row_call({"embedding", node.size}, [=](const RowRange<S>& rows) {
      convert_indices(rows, rows[input], rows.frame[table], {rows[indices]});
      gather(rows.frame[table], {rows[indices]}, rows[output]);
    });
  }

  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    if (!builder.requires_input_gradient(node)) return;
    const Slot zeros = builder.allocate(builder.graph.get_value_size(node.inputs[0]));
    builder.plan_clear(zeros);
    builder.add_input_gradient(node, 0, zeros);
  }

  FFWD_COLD void plan_parameter_gradients(PlanBuilder<S>& builder,
                                          const GraphNode<S>& node) const override {
    if (builder.is_tangent() || !builder.requires_parameter_gradient(node, 0)) return;
    if (builder.options.update_fusion == UpdateFusion::RowSparse)
      return plan_row_sparse_update(builder, node);
    if (builder.options.update_fusion == UpdateFusion::PlainSgd)
      return plan_sgd_update(builder, node);
    const GradientSlot gradient = builder.get_parameter_gradient(node, 0);
    const auto scatter = FFWD_SELECT_KERNEL(S, builder.isa, scatter_table_rows<S>);
    builder.add_call(
        {"embedding gradient", node.size, 0, "dense"}, 1,
        [=, indices = builder.get_saved(node)[0], grad_output = builder.get_output_gradient(node)](
            Frame<S>& frame, const TaskInfo& /*task*/) {
          if (!gradient.accumulates(frame)) clear(gradient.get_block(frame));
          scatter(gradient.get_block(frame), {frame[indices]}, frame[grad_output], 1);
        });
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& node,
                       std::span<const Index> inputs) const override {
    return writer.gather_rows(inputs[0], node);
  }

 private:
  // For each element of `value`, the input of the network that it is a copy of, or -1.
  FFWD_COLD static List<Index> trace_elements(const Graph<S>& graph, Index value) {
    struct Element {
      Index value, index;
    };
    List<List<double>> selections(graph.nodes().size());
    const auto find_source = [&](Element element) -> Element {
      const GraphNode<S>& node = graph.nodes()[element.value - 1];
      if (node.op->name() == "select") {
        List<double>& indices = selections[node.index];
        if (indices.empty()) indices = node.op->get_settings();
        return {node.inputs[0], static_cast<Index>(indices[element.index])};
      }
      for (Index i = 0; node.op->get_traits().is_concatenation;
           element.index -= graph.get_value_size(node.inputs[i++])) {
        if (element.index < graph.get_value_size(node.inputs[i]))
          return {node.inputs[i], element.index};
      }
      return {0, -1};
    };
    List<Index> columns;
    for (Index i = 0; i < graph.get_value_size(value); ++i) {
      Element element{value, i};
      while (element.value > 0) element = find_source(element);
      columns.push_back(element.index);
    }
    return columns;
  }

  // Checks the indices, and prefetches their rows.
  static void convert_indices(const RowRange<S>& rows, const Block<S>& input, const Block<S>& table,
                              const IndexBlock<S>& indices) {
    for (Index row = 0; row < input.rows; ++row) {
      for (Index field = 0; field < input.cols; ++field) {
        const S value = input.row(row)[field];
        if (!is_valid_index(value, table.rows)) [[unlikely]]
          throw_invalid_index(rows.frame.samples->get_sample_number(rows.first + row), value,
                              table.rows);
        FFWD_PREFETCH(table.row(indices.row(row)[field] = static_cast<int>(value)));
      }
    }
  }

  // The backward pass does not read the table, so each use may update it at once.
  FFWD_COLD static void plan_sgd_update(PlanBuilder<S>& builder, const GraphNode<S>& node) {
    const Slot indices = builder.get_saved(node)[0];
    const Slot grad_output = builder.get_output_gradient(node);
    const TensorSlot table = builder.get_parameter(node, 0);
    const auto scatter = FFWD_SELECT_KERNEL(S, builder.isa, scatter_table_rows<S>);
    builder.add_call(
        {"embedding gradient", node.size, 0, "row-sparse", "update"}, 1,
        [=, parameter = node.parameters[0], isa = builder.isa](Frame<S>& frame,
                                                               const TaskInfo& /*task*/) {
          const double learning_rate = frame.gradients.sink->get_learning_rate(parameter);
          const auto limit = static_cast<double>(get_max_safe_gradient<S>(learning_rate));
          if (!is_within(isa, frame[grad_output], {-limit, limit}))
            return frame.record_finiteness(false);
          scatter(frame[table], {frame[indices]}, frame[grad_output],
                  static_cast<S>(-learning_rate));
        });
  }

  // The first use of a shared table comes last in the backward pass, and sums over all the uses.
  FFWD_COLD static void plan_row_sparse_update(PlanBuilder<S>& builder, const GraphNode<S>& node) {
    builder.save(node, builder.get_output_gradient(node));
    const List<const GraphNode<S>*> uses = builder.graph.find_uses(node);
    if (uses.front() != &node) return;
    const TensorSlot table = builder.get_parameter(node, 0);
    const Index gradient_index = builder.add_row_sparse_gradient();
    const auto scatter = FFWD_SELECT_KERNEL(S, builder.isa, scatter_table_rows<S>);
    Index max_touched_count = 0;
    for (const GraphNode<S>* use : uses)
      max_touched_count += builder.options.rows * builder.get_saved(*use)[0].cols;
    for (const GraphNode<S>* use : uses) {
      const bool is_first = use == uses.front();
      const bool is_last = use == uses.back();
      builder.add_call(
          {"embedding gradient", use->size, 0, "row-sparse", is_last ? "update" : ""}, 1,
          [=, slot = builder.get_saved(*use)[0], grad_output = builder.get_saved(*use)[1],
           parameter = node.parameters[0]](Frame<S>& frame, const TaskInfo& /*task*/) {
            RowSparseGradient<S>& gradient = frame.row_sparse_gradients[gradient_index];
            if (is_first) gradient.reset(frame[table], max_touched_count);
            const IndexBlock<S> indices{frame[slot]};
            for (Index row = 0; row < frame.rows; ++row)
              gradient.find_slots(indices.row(row), slot.cols, indices.row(row));
            scatter(gradient.sums(), indices, frame[grad_output], 1);
            if (is_last)
              frame.gradients.sink->update_rows(parameter, gradient.sums(), gradient.row_indices());
          });
    }
  }

  Index row_count_;
  Index size_;
};

}  // namespace ffwd::detail
