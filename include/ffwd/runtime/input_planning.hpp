// Plans how the caller's samples reach the first op.
#pragma once

#include "ffwd/kernels/gemm/sparsity.hpp"
#include "ffwd/ops/dense/input_rules.hpp"
#include "ffwd/runtime/planner.hpp"

namespace ffwd::detail {

template <class S>
FFWD_COLD InputFusion select_input_fusion(Planner<S>& planner) {
  const PlanOptions<S>& options = planner.options;
  const GraphNode<S>& node = planner.graph.get_last_consumer(0);
  const Index k = planner.graph.input_size();
  const Index stride = get_padded_stride<S>(node.size);
  InputFusion fusion;
  if (options.mode != PlanMode::Training || (is_small_product(planner, node) && options.rows > 1))
    return fusion;

  // Centering would destroy the zeros that a GEMM can skip.
  fusion.defers_centering =
      planner.scaling.input_map && options.rows >= 16 && k >= 128 &&
      SparsityTest<S>(planner.isa, {options.rows, node.size, k}).can_be_profitable();

  // Few samples with many inputs are split along k, by a count that depends on the shapes alone.
  if (k >= 256 && options.rows * stride <= 2 * l1_elements<S>) {
    const Index count =
        min_index(min_index(options.rows * node.size * k / min_task_flops, k / 128), 8);
    fusion.k_partition_count =
        static_cast<Index>(std::bit_floor(static_cast<std::size_t>(max_index(count, 1))));
  }

  if (options.update_fusion == UpdateFusion::PlainSgd && planner.can_fuse_update(node, 0) &&
      planner.requires_parameter_gradient(node, 0) && !planner.scaling.input_map &&
      options.rows <= NonzeroLists<S>::max_rows && k >= 32 && !is_narrow<S>(node.size)) {
    // Half the rows of a block of the weights are assumed to be touched.
    const Index cached_rows = max_index(64, 2 * l1_elements<S> / stride);
    fusion.nonzero_block_size =
        options.rows > 4 && k <= 16 * cached_rows
            ? get_balanced_block_size(k, cached_rows, cache_line_elements<S>)
            : k;
    fusion.nonzero_list = planner.pin(planner.allocate_matrix(
        1, NonzeroLists<S>::get_size(options.rows, k, fusion.nonzero_block_size)));
  }
  return fusion;
}

// If `may_bind` and one GEMM alone reads the input, that GEMM may read it in the caller's memory.
template <class S>
FFWD_COLD void plan_inputs(Planner<S>& planner, bool may_bind = true) {
  const PlanOptions<S>& options = planner.options;
  const Index size = planner.graph.input_size();
  const Isa isa = planner.isa;
  may_bind = may_bind && planner.graph.has_input_gemm();
  if (options.input_layout == InputLayout::Sparse) return planner.set_input(planner.allocate(1));

  const InputFusion fusion = planner.input_fusion =
      may_bind ? select_input_fusion(planner) : InputFusion{};
  Slot copy = planner.plan().input = planner.allocate(size);
  if (fusion.nonzero_list) {
    const SparsityTest<S> sparsity(
        isa, {options.rows, planner.graph.get_last_consumer(0).size, size}, true);
    const NonzeroLists<S> lists{fusion.nonzero_list, fusion.nonzero_block_size};
    planner.add_call({"list nonzeros", size}, 1, [=](Frame<S>& frame, const TaskInfo& /*task*/) {
      const SampleView<S>& x = *frame.samples;
      frame.has_nonzero_list = x.is_dense() && x.dense().matrix.col_stride == 1 &&
                               sparsity.estimate_density_if_sparse(x.dense()) &&
                               lists.fill(frame, isa);
    });
  }

  // Under split-K, each thread loads the inputs that it will multiply.
  const Index column_task_count = min_index(fusion.k_partition_count, options.max_task_count);
  const Index task_count = column_task_count > 1
                               ? column_task_count
                               : get_task_count(32 * options.rows * size, options.max_task_count);
  const bool defers = fusion.defers_centering;
  planner.plan().prefetch_partition_count = column_task_count;
  planner.add_call(
      {"copy inputs", size, 0, "", planner.scaling.input_map ? "scaling" : ""}, task_count,
      [=](Frame<S>& frame, const TaskInfo& task) {
        if (frame.has_nonzero_list) return;
        const bool by_columns = column_task_count > 1 && frame.samples->is_dense();
        const WorkPartition rows = by_columns ? TaskInfo{} : task;
        const WorkPartition cols = by_columns ? task : TaskInfo{};
        const Index row = rows.begin(frame.rows, row_alignment);
        const Index col = cols.begin(size, row_alignment);
        const Block<S> to = frame[copy].slice(row, col, rows.end(frame.rows, row_alignment) - row,
                                              cols.end(size, row_alignment) - col);
        frame.record_finiteness(
            frame.samples->is_dense()
                ? Elementwise<S>::copy(
                      isa, frame.samples->dense().slice_rows(row, to.rows).slice_cols(col, to.cols),
                      to)
                : copy_rows(isa, frame.samples->slice_rows(row, to.rows), to));
        const ColumnMap<S>& map = frame.scaling->input_map;
        map.apply(isa, to, col, defers);
        if (defers && rows.index == 0)
          std::copy_n(map.get_deferred_offsets() + col, to.cols, frame[copy].row(frame.rows) + col);
      });

  if (may_bind) copy.offset = Slot::bound_input;
  if (may_bind && !planner.scaling.input_map && !fusion.nonzero_list) {
    // The weight gradient reads the input by columns, unless the layer has a single output.
    planner.plan().input_binding = options.has_parameter_gradients && options.rows > 8 &&
                                           planner.graph.get_last_consumer(0).size > 1
                                       ? InputBinding::RowsWithoutCacheConflicts
                                       : InputBinding::Rows;
  }
  planner.set_input(copy);
}

}  // namespace ffwd::detail
