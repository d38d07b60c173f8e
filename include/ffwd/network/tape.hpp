// A recorded forward pass, whose backward pass the caller runs later.
#pragma once

#include <cstring>
#include <memory>
#include <optional>

#include "ffwd/data/gathered.hpp"
#include "ffwd/network/network.hpp"
#include "ffwd/runtime/plans.hpp"
#include "ffwd/runtime/workspace.hpp"

namespace ffwd {

/// The options of `record_forward()`.
struct TapeOptions {
  /// If false, `backward()` computes only `Gradient::inputs()`, which takes half the time.
  bool parameter_gradients = true;
};

/// Makes `record_forward()` run BatchNorm and Dropout layers as a Trainer's step does.
struct TrainingMode {
  Seed seed;  ///< Determines the dropout masks, so give each call another value.
};

namespace detail {

// An immutable copy of the network's contents. Tapes share it until the network changes.
template <class S>
std::shared_ptr<const Model<S>> get_snapshot(const Network<S>& net) {
  const Model<S>& model = Access::model(net);
  const auto byte_count = sizeof(S) * static_cast<std::size_t>(model.parameters.padded_size());
  return Access::get_snapshot_cache(net).get(
      [&](const Model<S>& copy) {
        return copy.graph == model.graph && copy.input_map == model.input_map &&
               copy.output_map == model.output_map &&
               std::memcmp(copy.parameters.data(), model.parameters.data(), byte_count) == 0;
      },
      [&] { return std::make_shared<const Model<S>>(model); });
}

// The state of a Tape. Its frame points into it, so it never moves.
template <class S>
class Recording {
 public:
  Matrix<S> outputs;

  Recording(std::shared_ptr<const Model<S>> model, const SampleView<S>& inputs,
            const TapeOptions& options, PlanMode mode, std::uint64_t seed = 0)
      : model_(std::move(model)),
        options_(select_plan_options(*model_, inputs, options, mode)),
        plan_(ModelCalls<S>::get_tape_plan(*model_, options_)),
        batch_{inputs, {}},
        context_{.seed = mix(seed, 0)},
        workspace_(model_->plans->workspaces.acquire()),
        frame_(make_frame()) {
    if (options_.input_layout == InputLayout::Sparse) copy_sparse_inputs();
    outputs = allocate_large_matrix<S>(model_->outputs(), inputs.rows);
    frame_.batch = &batch_;
    frame_.context = &context_;
    frame_.outputs = to_block(outputs);
    const FlushDenormalsGuard<S> denormals_guard;
    plan_.bind_inputs(frame_, batch_.inputs);
    plan_.run(Phase::Forward, frame_);
    plan_.run(Phase::Outputs, frame_);
    if (!frame_.is_finite || !is_within(model_->isa, frame_.outputs))
      throw_non_finite(*model_, inputs, "the network's outputs overflow on this data");
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  // If the workspace were freed, malloc would return it to the kernel, and its page faults in the
  // next tape would take as long as the arithmetic. The limit bounds the memory that is retained.
  ~Recording() {
    constexpr Index max_pooled_size = Index{1} << 19;
    if (plan_.workspace_size <= max_pooled_size)
      model_->plans->workspaces.release(std::move(workspace_));
  }

  // Adds the batch's statistics to the running averages in `parameters`.
  void update_statistics(const ParameterStore<S>& parameters) const {
    const FlushDenormalsGuard<S> denormals_guard;
    Frame<S> frame = frame_;
    frame.parameters = parameters.data();
    run_backward_calls(frame, true);
  }

  Gradient<S> run_backward(const SampleView<S>& output_gradient) {
    if (output_gradient.cols != outputs.rows() || output_gradient.rows != outputs.cols())
      throw_error({"output_gradient is ", output_gradient.cols, " x ", output_gradient.rows,
                   "; expected ", outputs.rows(), " x ", outputs.cols(),
                   ", the shape of outputs()"});
    const TryLock lock(is_running_);
    if (!lock) throw_error({"Tape::backward() is running on this tape in another thread"});
    const FlushDenormalsGuard<S> denormals_guard;
    Frame<S> frame = frame_;
    const Block<S> grad_output = frame[plan_.grad_output[0]];
    if (!copy_rows(model_->isa, output_gradient, grad_output))
      check_finite(model_->isa, output_gradient, "the output gradients");
    model_->output_map.apply_derivative(model_->isa, grad_output);

    std::optional<ParameterStore<S>> grad_parameters;
    if (options_.has_parameter_gradients)
      frame.gradients = {grad_parameters.emplace(model_->parameters.layout()).data()};
    run_backward_calls(frame, false);
    Matrix<S> grad_inputs(model_->inputs(), options_.has_input_gradient ? frame.rows : 0);
    if (options_.has_input_gradient)
      Elementwise<S>::copy(model_->isa, frame[plan_.grad_input[0]], to_block(grad_inputs));
    return {std::move(grad_parameters), std::nullopt, std::move(grad_inputs)};
  }

 private:
  static PlanOptions<S> select_plan_options(const Model<S>& model, const SampleView<S>& inputs,
                                            const TapeOptions& options, PlanMode mode) {
    check_shapes<S>(model, inputs, {{}, inputs.rows, model.outputs()});
    if (mode == PlanMode::Training) check_batch_size(*model.graph, inputs.rows);
    if (!options.parameter_gradients && !inputs.is_dense())
      throw_error({"TapeOptions::parameter_gradients is false, which needs dense inputs"});
    return {.mode = mode,
            .rows = get_planned_rows(inputs.rows),
            .input_layout = get_input_layout(*model.graph, inputs),
            .has_parameter_gradients = options.parameter_gradients,
            .has_input_gradient = inputs.is_dense()};
  }

  // A plan updates running statistics in its backward pass, but a tape does so once, when recorded.
  void run_backward_calls(Frame<S>& frame, bool updates_statistics) const {
    for (const Call<S>& call : plan_.phases[static_cast<std::size_t>(Phase::Backward)]) {
      const CallInfo& info = plan_.calls.infos()[&call - plan_.calls.calls().data()];
      if (info.updates_statistics == updates_statistics) call.entry(call, frame, {});
    }
  }

  Frame<S> make_frame() {
    workspace_->reserve(plan_);
    return workspace_->make_frame(*model_);
  }

  // The plan copies dense inputs into the workspace, but its backward pass rereads sparse ones.
  void copy_sparse_inputs() {
    List<std::uint32_t> order;
    for (Index row = 0; row < batch_.size(); ++row)
      order.push_back(static_cast<std::uint32_t>(batch_.inputs.index(row)));
    batch_.inputs = sparse_inputs_.emplace(batch_.inputs, order).view();
  }

  std::shared_ptr<const Model<S>> model_;
  PlanOptions<S> options_;
  const ExecutionPlan<S>& plan_;
  std::optional<GatheredSamples<S>> sparse_inputs_;
  Batch<S> batch_;
  LossContext<S> context_;
  std::shared_ptr<Workspace<S>> workspace_;
  Frame<S> frame_;  // as the forward pass left it
  std::atomic_flag is_running_;
};

}  // namespace detail

/// A forward pass that `record_forward()` has recorded. It owns a copy of the inputs and of the
/// network's parameters, so later changes to either, or their destruction, do not affect it.
template <std::floating_point S>
class Tape {
 public:
  /// @cond INTERNAL
  explicit Tape(std::unique_ptr<detail::Recording<S>> recording)
      : recording_(std::move(recording)) {}
  /// @endcond

  /// The outputs, with a column for each sample, in the user's units.
  const Matrix<S>& outputs() const& { return get_recording().outputs; }
  /// A temporary gives a copy, since a reference into it would dangle.
  Matrix<S> outputs() const&& { return outputs(); }

  /// The gradient of a cost with respect to the recorded parameters and inputs, from its gradient
  /// with respect to `outputs()`. It is a sum over the samples, not a mean. It may be called any
  /// number of times, by one thread at a time.
  Gradient<S> backward(const Samples<S>& output_gradient) const {
    return get_recording().run_backward(output_gradient.view());
  }

 private:
  detail::Recording<S>& get_recording() const {
    if (recording_ == nullptr) detail::throw_error({"the Tape was moved from"});
    return *recording_;
  }

  std::unique_ptr<detail::Recording<S>> recording_;
};

/// Computes `net.feedforward(inputs)`, and saves what the backward pass needs. BatchNorm uses its
/// running statistics, and Dropout is the identity. Any number of tapes may be alive at once.
template <std::floating_point S>
Tape<S> record_forward(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                       const TapeOptions& options = {}) {
  return Tape<S>(std::make_unique<detail::Recording<S>>(detail::get_snapshot(net), inputs.view(),
                                                        options, detail::PlanMode::Derivatives));
}

/// The same in training mode: Dropout draws masks, and BatchNorm uses the statistics of `inputs`,
/// and adds them to the running statistics of `net`.
template <std::floating_point S>
Tape<S> record_forward(Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                       const TrainingMode& mode) {
  auto recording =
      std::make_unique<detail::Recording<S>>(detail::get_snapshot(net), inputs.view(),
                                             TapeOptions{}, detail::PlanMode::Training, mode.seed);
  recording->update_statistics(detail::Access::model(net).parameters);
  return Tape<S>(std::move(recording));
}

}  // namespace ffwd
