// Traces a Gather from a constant table by indices that are inputs of the graph.
#pragma once

#include "ffwd/io/onnx/folding.hpp"

namespace ffwd::detail::onnx {

// An Embedding rejects an index that is not an integer, where Cast would truncate it. So a computed
// index, which would rely on that, is imported only if it has the guard that remove_index_guards()
// recognizes.
inline TracedValue Tracer::trace_embedding(const Node& node) {
  const Constant& table = get_constant_operand(node, 0);
  const TracedValue indices = materialize(get_operand<TracedValue>(node, 1));
  check_fixed_rank(node, indices.layout);
  const Index rank = table.shape.count();
  if (rank < 1 || rank > 2 || normalize_axis(node, node.get_integer("axis", 0), rank) != 0 ||
      !is_floating_point(table.data_type) || table.count() == 0 || indices.layout.rank() > 7)
    throw_unsupported(node, "does not look up rows of a floating-point vector or matrix");
  const std::optional<InputSelection> selection = find_input_selection(indices);
  const bool is_input = selection && selection->scaling.is_identity();
  if (!is_integer(indices.data_type) || !(is_input || node.has_index_guard))
    throw_unsupported(node, "has computed indices; expected inputs of the graph");
  const Index size = rank == 2 ? table.shape[1] : 1;
  if (size > max_width / indices.width)
    throw_unsupported(node, str_cat({"looks up ", indices.width, " rows of ", size,
                                     " values; the limit is ", max_width, " values in all"}));
  TracedValue rows =
      append_node(indices, {TableLookup{{&table, table.transposed, table.shape[0], size}},
                            {indices.ir_index},
                            indices.width * size});
  rows.data_type = table.data_type;
  if (rank == 2) rows.layout.shape.push_back(size);
  return rows;
}

// NetworkWriter::gather_rows() maps each invalid index to an extra row of NaN. An Embedding checks
// its indices itself, so this reduces that subgraph to Gather(table, Cast(x)).
inline void remove_index_guards(File& file) {
  std::map<std::string_view, const Node*> producers;
  std::map<std::string_view, Index> use_counts;
  for (const Node& node : file.nodes) {
    producers[node.outputs[0]] = &node;
    for (const std::string_view input : node.inputs) ++use_counts[input];
  }
  const auto find_producer = [&](const Node* consumer, Index i, std::string_view op,
                                 Index input_count) -> const Node* {
    const auto found = consumer == nullptr ? producers.end() : producers.find(consumer->inputs[i]);
    return found != producers.end() && found->second->op == op && found->second->domain.empty() &&
                   found->second->inputs.count() == input_count
               ? found->second
               : nullptr;
  };
  const auto is_scalar = [&](const Node& node, Index i, Index expected) {
    const auto found = file.initializers.find(node.inputs[i]);
    return found != file.initializers.end() && found->second.shape.empty() &&
           read_values(node, found->second) == List<double>{static_cast<double>(expected)};
  };
  std::map<std::string_view, List<std::pair<Node*, std::string_view>>> lookups;  // by table
  for (Node& node : file.nodes) {
    if (node.op != "Gather" || node.inputs.count() != 2 || !node.attributes.empty() ||
        !file.initializers.contains(node.inputs[0]))
      continue;
    const Shape& shape = file.initializers.at(node.inputs[0]).shape;
    const Node* const where = find_producer(&node, 1, "Where", 3);
    const Node* const equal = find_producer(where, 0, "Equal", 2);
    const Node* const clip = find_producer(where, 1, "Clip", 3);
    const Node* const to_float = find_producer(equal, 0, "Cast", 1);
    const Node* const to_integer = find_producer(clip, 0, "Cast", 1);
    if (to_float != nullptr && to_integer != nullptr && shape.count() == 2 && shape[0] > 1 &&
        to_float->inputs[0] == clip->outputs[0] && equal->inputs[1] == to_integer->inputs[0] &&
        is_in_word_list(str_cat({to_float->get_integer("to", 0)}), "1 11") &&
        is_scalar(*clip, 1, 0) && is_scalar(*clip, 2, shape[0] - 2) &&
        is_scalar(*where, 2, shape[0] - 1))
      lookups[node.inputs[0]].emplace_back(&node, clip->inputs[0]);
  }
  for (const auto& [name, gathers] : lookups) {
    if (gathers.count() != use_counts[name]) continue;
    Constant& table = file.initializers.at(name);
    if (!is_floating_point(table.data_type) || table.count() == 0) continue;
    List<double> last_row(static_cast<std::size_t>(table.shape[1]));
    table.read(table.count() - last_row.count(), last_row.count(), last_row.data());
    if (std::ranges::any_of(last_row, [](double value) { return is_finite(value); })) continue;
    table.bytes.remove_suffix(table.bytes.size() / static_cast<std::size_t>(table.shape[0]));
    --table.shape[0];
    for (const auto& [gather, indices] : gathers) {
      gather->inputs[1] = indices;
      gather->has_index_guard = true;
    }
  }
}

}  // namespace ffwd::detail::onnx
