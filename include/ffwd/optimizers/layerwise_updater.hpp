// The updater of an optimizer, such as Soap, that takes each layer's gradient as one matrix.
#pragma once

#include "ffwd/kernels/gemm/gemm.hpp"
#include "ffwd/optimizers/elementwise_updater.hpp"

namespace ffwd::detail {

// The trained tensors of each layer side by side, and the matrices that the optimizer keeps for
// them.
template <class S>
struct ParameterGroups {
  struct Group {
    LayerShape shape;
    Index first_tensor, tensor_count;
    Index first_state, state_count;
    List<MatrixSlot<S>> temporaries;  // the gradient, the parameters, and then the scratch matrices
    List<Block<S>> blocks;            // as in LayerBlocks::matrices
  };

  List<Group> groups;
  Index state_size = 0;
  Index temporaries_size = 0;

  FFWD_COLD explicit ParameterGroups(const UpdaterParams<S>& params) {
    const List<ParameterInfo>& tensors = params.weights.tensors();
    for (Index i = 0; i < tensors.count(); ++i) {
      const ParameterInfo& tensor = tensors[i];
      if (!tensor.is_trained()) continue;
      if (groups.empty() || tensors[groups.back().first_tensor].layer != tensor.layer ||
          groups.back().shape.rows != tensor.cols)
        groups.push_back(
            {{tensor.cols, 0, tensor.is_matrix && !tensor.is_table}, i, 0, 0, 0, {}, {}});
      groups.back().shape.cols += tensor.rows;
      ++groups.back().tensor_count;
    }
    for (Group& group : groups) {
      const LayerMemory memory = params.optimizer.get_memory(group.shape);
      group.first_state = params.state.matrices.count();
      group.state_count = std::ssize(memory.state);
      for (const LayerMemory::Size size : memory.state)
        params.state.matrices.push_back(MatrixSlot<S>::append(state_size, size));
      for (int i = 0; i < 2; ++i)
        group.temporaries.push_back(
            MatrixSlot<S>::append(temporaries_size, {group.shape.rows, group.shape.cols}));
      for (const LayerMemory::Size size : memory.scratch)
        group.temporaries.push_back(MatrixSlot<S>::append(temporaries_size, size));
      group.blocks.resize(group.temporaries.size() + memory.state.size());
    }
  }
};

template <class S>
class LayerwiseUpdater final : ParameterGroups<S>, public ElementwiseUpdater<S> {
 public:
  FFWD_COLD explicit LayerwiseUpdater(const UpdaterParams<S>& params)
      : ParameterGroups<S>(params),
        ElementwiseUpdater<S>(params, this->state_size),
        temporaries_(Buffer<S>::zeros(this->temporaries_size)),
        task_count_(min_index(groups.count(), get_task_count(256 * params.weights.padded_size(),
                                                             params.threads.max_task_count()))),
        scratch_(static_cast<std::size_t>(task_count_)) {
    params.threads.reserve_threads(task_count_);
    for (Group& group : groups) reserve_scratch(group);
  }

  UpdateFusion get_fusion(bool /*has_sparse_inputs*/) const override { return UpdateFusion::None; }

  // One thread takes all of a layer, so the thread count changes nothing.
  void update_all(const ParameterStore<S>& gradient, double scale) override {
    this->gradient_scale_ = scale;
    for (const Group& group : groups) {
      for_each_tensor(group, [&](Index parameter, Index row) {
        this->clip_and_regularize(parameter, gradient[parameter], params_.weights[parameter]);
        this->record_finiteness(Elementwise<S>::copy(params_.isa, gradient[parameter],
                                                     get_rows(group, 0, parameter, row)));
      });
    }
    if (!this->is_finite()) return;
    std::atomic<Index> next_group = 0;
    params_.threads.run(task_count_, [&](Index /*task*/, Index thread_index) {
      for (Index i = next_group++; i < groups.count(); i = next_group++) {
        if (this->get_rate_factor(groups[i].first_tensor) > 0)
          update_group(groups[i], scratch_[thread_index]);
      }
    });
  }

 private:
  using Group = ParameterGroups<S>::Group;
  using ElementwiseUpdater<S>::params_;
  using ParameterGroups<S>::groups;

  // Calls visit(parameter, its first row in the group's matrix), unless the group is frozen.
  template <class Visit>
  void for_each_tensor(const Group& group, const Visit& visit) const {
    if (this->get_rate_factor(group.first_tensor) == 0) return;
    for (Index i = 0, row = 0; i < group.tensor_count;
         row += params_.weights[group.first_tensor + i++].rows)
      visit(group.first_tensor + i, row);
  }

  // A tensor's rows in the group's gradient (0) or parameters (1).
  Block<S> get_rows(const Group& group, Index matrix, Index parameter, Index first_row) const {
    return group.temporaries[matrix]
        .in(temporaries_)
        .slice_rows(first_row, params_.weights[parameter].rows);
  }

  // For every product of two of the group's matrices, where they have few distinct sizes.
  FFWD_COLD void reserve_scratch(const Group& group) {
    const std::array sizes{group.shape.rows, group.shape.cols};
    for (std::size_t bits = 0; bits < 32; ++bits) {
      const Gemm<S> gemm(params_.isa, {sizes[bits & 1], sizes[bits >> 1 & 1], sizes[bits >> 2 & 1],
                                       static_cast<OperandLayout>(bits >> 3 & 1),
                                       static_cast<OperandLayout>(bits >> 4)});
      for (Buffer<S>& scratch : scratch_) scratch.reserve(gemm.scratch_size());
    }
  }

  void update_group(Group& group, Buffer<S>& scratch) {
    for (Index i = 0; i < group.blocks.count(); ++i) {
      const bool is_state = i >= 2 && i < 2 + group.state_count;
      group.blocks[i] =
          is_state ? params_.state.matrices[group.first_state + i - 2].in(params_.state.memory)
                   : group.temporaries[i < 2 ? i : i - group.state_count].in(temporaries_);
    }
    for_each_tensor(group, [&](Index parameter, Index row) {
      Elementwise<S>::copy(params_.isa, params_.weights[parameter],
                           get_rows(group, 1, parameter, row));
    });
    const auto multiply = [&](const Block<S>& c, const StridedView<S>& a, const StridedView<S>& b,
                              Index k) {
      if (k == 0) throw_error({"an optimizer cannot multiply empty matrices"});
      multiply_matrices<S>(params_.isa, {a, b, {}, c, k}, scratch);
    };
    params_.optimizer.direct(
        {group.shape, this->step_, params_.isa, group.blocks, group.state_count, multiply});
    for_each_tensor(group, [&](Index parameter, Index row) {
      this->apply_rule(parameter, get_rows(group, 0, parameter, row), params_.weights[parameter]);
    });
  }

  Buffer<S> temporaries_;
  Index task_count_;
  List<Buffer<S>> scratch_;  // for each thread
};

}  // namespace ffwd::detail
