// Plans the first layer's products where most of the network's inputs are zero.
#pragma once

#include "ffwd/core/system/cache_sizes.hpp"
#include "ffwd/kernels/gemm/kernels.hpp"
#include "ffwd/ops/dense/operands.hpp"

namespace ffwd::detail {

// The nonzeros of a small dense batch, which is then multiplied without a copy. There is a list for
// each block of the inputs, so that a block's weights stay in L1 for all the samples.
template <class S>
struct NonzeroLists {
  static constexpr Index max_rows = 64;

  Slot slot;
  Index block_size;

  // The starts of all the lists, and then their columns.
  static Index get_starts_size(Index rows, Index block_count) {
    return round_up(2 * (divide_up(rows, 2) * block_count + 1), cache_line_elements<S>);
  }
  static Index get_size(Index rows, Index input_size, Index block_size) {
    return get_starts_size(max_rows, divide_up(input_size, block_size)) +
           divide_up(rows, 2) * input_size + 2 * cache_line_elements<S>;
  }

  NonzeroList<S> get_list(const Frame<S>& frame, Index first_input) const {
    const RowGatherView<S> inputs = frame.samples->dense();
    S* const memory = frame.workspace + slot.offset;
    return {
        inputs.slice_cols(first_input, min_index(block_size, inputs.cols - first_input)),
        reinterpret_cast<Bits<S>*>(memory +
                                   get_starts_size(max_rows, divide_up(inputs.cols, block_size))),
        reinterpret_cast<Index*>(memory) + first_input / block_size * divide_up(inputs.rows, 2)};
  }

  // Returns false if an input is not finite, or so large that an update could overflow.
  FFWD_NOINLINE bool fill(Frame<S>& frame, Isa isa) const {
    get_list(frame, 0).starts[0] = 0;
    for (Index first = 0; first < frame.samples->cols; first += block_size) {
      if (!FFWD_SELECT_KERNEL(S, isa, list_nonzeros<S>)(get_list(frame, first))) return false;
    }
    return true;
  }

  FFWD_NOINLINE void multiply(Frame<S>& frame, const DenseForward<S>& dense) const {
    GemmParams<S> p{{}, {}, {frame.find_data(dense.bias), 0}, frame[dense.output]};
    for (Index first = 0; first < dense.weights.rows; first += block_size) {
      p.b = frame[dense.weights].slice_rows(first, 0);
      FFWD_SELECT_KERNEL(S, dense.isa, multiply_nonzeros<S>)(p, get_list(frame, first),
                                                             frame.scratch->samples);
      p.initial = p.c;
    }
    dense.activate(frame, p.c);
  }

  // A zero input's weights have no gradient, so only the listed rows are touched. The last block
  // comes first, since the forward pass has left it in the cache.
  FFWD_NOINLINE void apply_sgd(Frame<S>& frame, Isa isa, const Block<S>& delta,
                               const Block<S>& weights, double learning_rate) const {
    const auto limit = static_cast<double>(get_max_safe_gradient<S>(learning_rate));
    if (!is_within(isa, delta, {-limit, limit})) return frame.record_finiteness(false);
    for (Index first = (weights.rows - 1) / block_size * block_size; first >= 0;
         first -= block_size) {
      FFWD_SELECT_KERNEL(S, isa, scatter_nonzeros<S>)(
          get_list(frame, first), static_cast<S>(-learning_rate), delta,
          weights.slice_rows(first, block_size), frame.scratch->samples);
    }
  }
};

template <class S>
bool reads_sparse_input(const PlanBuilder<S>& builder, const GraphNode<S>& node) {
  return builder.options.input_layout == InputLayout::Sparse && node.inputs[0] == 0;
}

template <class S>
CsrGemmParams<S> get_csr_params(const Frame<S>& frame, const TaskInfo& task, Isa isa,
                                const TensorSlot& weights) {
  return {isa, frame.samples->csr(), frame.scaling->input_map, frame[weights],
          frame.scratch[task.thread_index].memory};
}

// A typical number of nonzeros in a sample, for the choice of a task count.
inline constexpr Index assumed_nonzero_count = 32;

template <class S>
FFWD_COLD void plan_csr_forward(PlanBuilder<S>& builder, const DenseForward<S>& dense) {
  builder.reserve_scratch(CsrGemm<S>::get_scratch_size(dense.weights.rows));
  const Index flops = 4 * assumed_nonzero_count * builder.options.rows * dense.weights.cols;
  const Index block_rows =
      round_up(max_index(1, l1_elements<S> / 2 / dense.weights.stride), row_alignment);
  builder.add_call(
      {"dense", dense.weights.cols, dense.weights.rows, "CSR", dense.get_fusion_name()},
      get_task_count(flops, builder.options.max_task_count),
      [=](Frame<S>& frame, const TaskInfo& task) {
        const CsrGemmParams<S> p = get_csr_params(frame, task, dense.isa, dense.weights);
        const bool has_next = frame.batch != nullptr && frame.batch->next_inputs.is_sparse();
        const CsrView<S> next = has_next ? frame.batch->next_inputs.csr() : p.inputs;
        const Index end = task.end(frame.rows, row_alignment);
        for (Index first = task.begin(frame.rows, row_alignment); first < end;
             first += block_rows) {
          const Block<S> z =
              frame[dense.output].slice_rows(first, min_index(block_rows, end - first));
          p.inputs.matrix.gemm->multiply(p, frame.find_data(dense.bias), z, first,
                                         has_next ? &next : nullptr);
          dense.activate(frame, z);
        }
      });
}

// The first call sums the rows that the batch touches. If the optimizer needs every row, the second
// emits them all, on several threads.
template <class S>
FFWD_COLD void plan_csr_weight_gradient(PlanBuilder<S>& builder, const GraphNode<S>& node) {
  const TensorSlot weights = builder.get_parameter(node, 0);
  const UpdateFusion fusion =
      builder.can_fuse_update(node, 0) ? builder.options.update_fusion : UpdateFusion::None;
  const GradientSlot stored =
      fusion == UpdateFusion::None ? builder.get_parameter_gradient(node, 0) : GradientSlot{};
  const Index index = builder.add_row_sparse_gradient();
  const Index parameter = node.parameters[0];
  const auto compute = [=, isa = builder.isa](Frame<S>& frame, const TaskInfo& task,
                                              const Slot& grad_output) {
    const CsrGemmParams<S> p = get_csr_params(frame, task, isa, weights);
    const Block<S> dense = stored ? stored.get_block(frame) : Block<S>();
    if (stored && !stored.accumulates(frame)) clear(dense);
    frame.has_pending_gradient = !p.inputs.matrix.gemm->compute_weight_gradient(
        p, frame[grad_output], frame.row_sparse_gradients[index], fusion, frame.gradients.sink,
        parameter, dense);
  };
  builder.add_call(
      {"dense weight gradient", node.size, builder.options.rows, "CSR", stored ? "" : "update"}, 1,
      [=, grad_output = builder.get_output_gradient(node)](Frame<S>& frame, const TaskInfo& task) {
        compute(frame, task, grad_output);
      });
  if (fusion != UpdateFusion::Tiles && fusion != UpdateFusion::PlainSgd) return;
  builder.reserve_scratch(RowSparseGradient<S>::get_tile_size(weights.stride));
  const Index flops = fusion == UpdateFusion::Tiles ? Index{8} * weights.rows * weights.cols : 0;
  builder.add_call({"emit dense tiles", node.size, 0, "", "update"},
                   get_task_count(flops, builder.options.max_task_count),
                   [=](Frame<S>& frame, const TaskInfo& task) {
                     if (!frame.has_pending_gradient) return;
                     frame.samples->csr().matrix.gemm->emit_dense_tiles(
                         frame.row_sparse_gradients[index], *frame.gradients.sink, parameter, task,
                         frame.scratch[task.thread_index].memory);
                   });
}

}  // namespace ffwd::detail
