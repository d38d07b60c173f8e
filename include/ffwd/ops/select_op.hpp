// Chosen elements of a value, in any order and with repeats.
#pragma once

#include <algorithm>

#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"

namespace ffwd::detail {

template <class S>
class SelectOp final : public LinearOp<S> {
 public:
  explicit SelectOp(List<Index> indices) : indices_(std::move(indices)) {}

  std::string_view name() const override { return "select"; }
  List<double> get_settings() const override { return {indices_.begin(), indices_.end()}; }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& /*tensors*/) const override {
    this->check_input_count(input_sizes, 1, 1);
    for (const Index index : indices_) {
      if (index < 0 || index >= input_sizes[0])
        throw_error({"a select layer takes element ", index, "; expected an index in [0, ",
                     input_sizes[0] - 1, "]"});
    }
    return indices_.count();
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    const Slot input = builder.get_input(node);
    const Slot output = builder.allocate_output(node);
    const Index* const indices = indices_.data();
    if (is_range()) {
      return builder.add_row_call(
          {"slice", node.size}, [=, isa = builder.isa](const RowRange<S>& rows) {
            Elementwise<S>::copy(isa, rows[input].slice(0, *indices, rows.count, output.cols),
                                 rows[output]);
          });
    }
    builder.add_row_call({"select", node.size}, [=](const RowRange<S>& rows) {
      const Block<S> from = rows[input];
      const Block<S> to = rows[output];
      for (Index row = 0; row < to.rows; ++row) {
        for (Index i = 0; i < to.cols; ++i) to.row(row)[i] = from.row(row)[indices[i]];
      }
    });
  }

  // An element's gradient is the sum of those of its copies.
  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    if (!builder.requires_input_gradient(node)) return;
    const Slot grad_output = builder.get_output_gradient(node);
    const Slot grad_input = builder.allocate(builder.graph.get_value_size(node.inputs[0]));
    builder.add_row_call(
        {"select backward", node.size}, [=, indices = indices_.data(), is_slice = is_range(),
                                         isa = builder.isa](const RowRange<S>& rows) {
          const Block<S> from = rows[grad_output];
          const Block<S> to = rows[grad_input];
          clear(to);
          if (is_slice)
            return static_cast<void>(
                Elementwise<S>::copy(isa, from, to.slice(0, *indices, to.rows, from.cols)));
          for (Index row = 0; row < to.rows; ++row) {
            for (Index i = 0; i < from.cols; ++i) to.row(row)[indices[i]] += from.row(row)[i];
          }
        });
    builder.add_input_gradient(node, 0, grad_input);
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& /*node*/,
                       std::span<const Index> inputs) const override {
    return writer.select(inputs[0], indices_);
  }

 private:
  bool is_range() const {
    return std::ranges::adjacent_find(indices_, [](Index a, Index b) { return b != a + 1; }) ==
           indices_.end();
  }

  List<Index> indices_;
};

}  // namespace ffwd::detail
