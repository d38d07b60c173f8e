// The residual vector r of a problem, scaled so that its cost is ½ ‖r‖², and rows of the Jacobian
// of r with respect to the weights.
//
// The residuals are ordered by term, then by sample. A block is a range of one term's samples that
// one thread evaluates in one pass of a jet plan.
#pragma once

#include <atomic>

#include "ffwd/solvers/problem.hpp"
#include "ffwd/solvers/target_residuals.hpp"

namespace ffwd::detail {

// The part of the Jacobian in `values`: the rows of some blocks, and a range of the columns.
struct JacobianWindow {
  Index first_block = 0;
  Index end_block = 0;
  Index first_col = 0;
  Block<double> values{};
};

template <class S>
class ResidualEvaluator {
 public:
  // Only counts the residuals. The first evaluation builds the plans.
  explicit ResidualEvaluator(Problem<S>& problem) : problem_(problem) {
    if (problem.data.size() > 0) add_term(target_residuals_, problem.data);
    if (problem.jacobian_term) add_term(*problem.jacobian_term, problem.data);
    for (const auto& condition : problem.conditions) add_term(*condition, condition->batch);
  }

  Index row_count() const { return row_count_; }
  Index col_count() const { return problem_.weight_scales.size(); }
  Index block_count() const { return blocks_.count(); }
  Index get_first_row(Index block) const {
    return block == block_count() ? row_count_ : blocks_[block].first_row;
  }

  // Returns nothing if a pre-activation is not finite.
  std::optional<Vector<double>> compute_residuals(const Vector<double>& weights) {
    Vector<double> residuals(row_count_);
    return evaluate(weights, {0, block_count()}, residuals.data())
               ? std::optional(std::move(residuals))
               : std::nullopt;
  }

  void compute_jacobian(const Vector<double>& weights, const JacobianWindow& window) {
    find_segments(window);
    evaluate(weights, window, nullptr);
  }

  // Each condition's part of ½ ‖r‖².
  std::vector<double> get_condition_costs(const Vector<double>& residuals) const {
    std::vector<double> costs;
    for (const Term& term : std::span(terms_).last(problem_.conditions.size())) {
      costs.push_back(
          residuals.segment(term.first_row, term.batch.size() * term.layout.count).squaredNorm() /
          2);
    }
    return costs;
  }

  // A custom activation may read values through a pointer, which on_epoch may have changed.
  void clear_activation_derivatives() {
    for (ThreadMemory& memory : thread_memory_) memory.workspace.jet.derivatives.clear();
  }

 private:
  struct Term {
    const ResidualSource<S>* source;
    Batch<S> batch;
    ResidualLayout<S> layout;
    Index first_row;
    Index block_size;  // in samples
    PlanPointer<S> plan{};
  };

  struct BlockInfo {
    Index term, first_sample, first_row;
  };

  // Parameters that are contiguous both in a ParameterStore and in a row of the Jacobian.
  struct Segment {
    Index offset, col, size;
    double weight_scale;
  };

  struct ThreadMemory {
    TermWorkspace<S> workspace;
    Buffer<S> gradients;  // one for each sample of a block, with the layout of the parameters
    Buffer<double> residuals;
    Buffer<double> scales;  // of each sample's residuals
  };

  void add_term(const ResidualSource<S>& source, const Batch<S>& batch) {
    constexpr Index max_block_size = 48;
    constexpr Index max_block_elements = Index{1} << 21;
    const ResidualLayout<S> layout = source.get_residual_layout(problem_.model);
    const Index sample_elements = layout.count * problem_.model.parameters.padded_size();
    const Index block_size = min_index(min_index(batch.size(), max_block_size),
                                       max_index(1, max_block_elements / sample_elements));
    for (Index sample = 0; sample < batch.size(); sample += block_size)
      blocks_.push_back({terms_.count(), sample, row_count_ + sample * layout.count});
    terms_.push_back({&source, batch, layout, row_count_, block_size});
    row_count_ += batch.size() * layout.count;
  }

  void find_segments(const JacobianWindow& window) {
    segments_.clear();
    Index col = 0;
    for (const ParameterInfo& tensor : problem_.model.parameters.tensors()) {
      const bool is_contiguous = tensor.stride == tensor.cols;
      const Index size = is_contiguous ? tensor.rows * tensor.cols : tensor.cols;
      for (Index row = 0; tensor.is_trained() && row < (is_contiguous ? 1 : tensor.rows); ++row) {
        const Index first = max_index(col, window.first_col);
        const Index end = min_index(col + size, window.first_col + window.values.cols);
        if (first < end) {
          segments_.push_back({tensor.offset + row * tensor.stride + first - col,
                               first - window.first_col, end - first,
                               problem_.weight_scales[first]});
        }
        col += size;
      }
    }
  }

  // Writes the residuals of the window's blocks or, if `residuals` is null, its values.
  bool evaluate(const Vector<double>& weights, const JacobianWindow& window, double* residuals) {
    problem_.set_weights(weights);
    for (Term& term : terms_) {
      if (term.plan != nullptr) continue;
      term.layout.jet.has_per_sample_gradients = true;
      term.plan = make_jet_plan<S>(
          problem_.model,
          {.mode = PlanMode::Derivatives, .rows = term.block_size, .has_parameter_gradients = true},
          term.layout.jet);
    }
    const Index count = window.end_block - window.first_block;
    const Index rows = get_first_row(window.end_block) - get_first_row(window.first_block);
    const Index task_count = get_task_count(4 * rows * col_count(), count);
    problem_.threads.reserve_threads(task_count);
    thread_memory_.resize(static_cast<std::size_t>(problem_.threads.thread_count()));
    std::atomic<bool> are_finite = true;
    problem_.threads.run(task_count, [&](Index task, Index thread_index) {
      const WorkPartition partition{task, task_count};
      for (Index i = partition.begin(count, 1); i < partition.end(count, 1); ++i) {
        if (!evaluate_block(blocks_[window.first_block + i], window, residuals,
                            thread_memory_[thread_index]))
          are_finite = false;
      }
    });
    return are_finite;
  }

  bool evaluate_block(const BlockInfo& block, const JacobianWindow& window, double* residuals,
                      ThreadMemory& memory) const {
    const Term& term = terms_[block.term];
    const ExecutionPlan<S>& plan = *term.plan;
    const Index count = term.layout.count;
    const Batch<S> batch = term.batch.slice(
        block.first_sample, min_index(plan.rows, term.batch.size() - block.first_sample));
    double* const scales = memory.scales.reserve(plan.rows);
    for (Index sample = 0; sample < batch.size(); ++sample) {
      scales[sample] = std::sqrt(term.layout.weight * batch.weight(sample) /
                                 static_cast<double>(term.batch.size()));
    }

    memory.workspace.jet.values.reserve(plan);
    Frame<S> frame = memory.workspace.jet.values.make_frame(problem_.model);
    frame.batch = &batch;
    prefetch_samples<S>(plan, frame, {});
    memory.workspace.jet.run_primal(plan, frame, batch.inputs);

    const bool needs_jacobian = residuals == nullptr;
    const Index stride = problem_.model.parameters.padded_size();
    if (needs_jacobian && memory.gradients.size() < plan.rows * stride)
      memory.gradients = Buffer<S>::zeros(plan.rows * stride);
    frame.gradients = {.values = memory.gradients.data(), .accumulates = true};
    const auto differentiate = [&](Index residual) {
      accumulate_sample_gradients(plan, frame);
      const Index first_row = block.first_row - get_first_row(window.first_block) + residual;
      for (Index sample = 0; sample < batch.size(); ++sample) {
        S* const gradient = memory.gradients.data() + sample * stride;
        write_row(gradient, scales[sample], window.values.row(first_row + sample * count));
        clear<S>({gradient, 1, stride, stride});
      }
    };
    const Block<double> values{
        needs_jacobian ? memory.residuals.reserve(plan.rows * count) : residuals + block.first_row,
        batch.size(), count, count};
    term.source->compute_residuals(
        {plan, frame, memory.workspace, values, needs_jacobian, differentiate});
    for (Index sample = 0; sample < batch.size(); ++sample) {
      for (Index i = 0; i < count; ++i) values.row(sample)[i] *= scales[sample];
    }
    return frame.is_finite;
  }

  void write_row(const S* gradient, double scale, double* row) const {
    for (const auto& [offset, col, size, weight_scale] : segments_) {
      Eigen::Map<Vector<double>>(row + col, size) =
          scale * weight_scale *
          Eigen::Map<const Vector<S>>(gradient + offset, size).template cast<double>();
    }
  }

  Problem<S>& problem_;
  TargetResiduals<S> target_residuals_;
  List<Term> terms_;
  List<BlockInfo> blocks_;
  Index row_count_ = 0;
  List<Segment> segments_;  // of the current window
  List<ThreadMemory> thread_memory_;
};

}  // namespace ffwd::detail
