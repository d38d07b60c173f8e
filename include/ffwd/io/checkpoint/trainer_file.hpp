// A checkpoint's file: a model file with the trainer's state and settings.
#pragma once

#include <string>
#include <vector>

#include "ffwd/io/checkpoint/fingerprint.hpp"
#include "ffwd/io/checkpoint/report_log.hpp"
#include "ffwd/io/safetensors/native.hpp"

namespace ffwd::detail {

// Calls visit(key, field, is_required) for each counter, for both writing and reading. A field is
// optional if format version 1 lacks it.
template <class MaybeConstCounters, class Visit>
void for_each_field(MaybeConstCounters& counters, const Visit& visit) {
  visit("seed", counters.seed, true);
  visit("rate", counters.rate, true);
  visit("last_rate", counters.last_rate, true);
  visit("steps", counters.steps, true);
  visit("epochs", counters.epochs, true);
  visit("first_epoch", counters.first_epoch, false);
  visit("stopped", counters.stopped, false);
  visit("epochs_left", counters.epochs_left, true);
  visit("epoch_steps", counters.epoch_steps, true);
  visit("plateau_factor", counters.plateau_factor, true);
  visit("plateau_best", counters.plateau.best, true);
  visit("plateau_waited", counters.plateau.bad_count, true);
  visit("window_cost", counters.window_cost, true);
  visit("window_steps", counters.window_steps, true);
  visit("stopping_best", counters.stopping.best, true);
  visit("stopping_waited", counters.stopping.bad_count, true);
  visit("best_score", counters.best_score, true);
  visit("best_epoch", counters.best_epoch, true);
}

template <class S, class Visit>
void for_each_state_tensor(const ParameterStore<S>& weights, const OptimizerState<S>& state,
                           const Visit& visit) {
  for (int i = 0; i < state.count; ++i) {
    for_each_tensor(weights, str_cat({"trainer.state", i, "."}),
                    [&](const std::string& name, const Block<S>& part, bool is_matrix) {
                      visit(name, state.get_values(weights, part, i), is_matrix);
                    });
  }
  for (Index i = 0; i < state.matrices.count(); ++i) {
    if (const Block<S> matrix = state.matrices[i].in(state.memory); matrix.rows * matrix.cols > 0)
      visit(str_cat({"trainer.matrix", i}), matrix, true);
  }
}

// `run` has the settings and any other metadata. If `is_finished`, the model has the best weights,
// and "trainer.last." has those from which training would resume.
template <class S>
void write_checkpoint(const Network<S>& net, TrainingLoop<S>& loop, Json run,
                      std::span<const EpochReport> reports, bool is_finished, std::ostream& out,
                      const std::string& condition_points = {}) {
  const RunState<S>& state = loop.state;
  const bool result_is_best = is_finished && state.best_epoch >= 0;
  const ParameterStore<S>& weights = loop.model().parameters;
  SafetensorsWriter<S> file =
      make_native_writer(net, result_is_best ? state.best_weights : weights);
  const auto add = [&](auto... tensor) { add_tensor(file, tensor...); };
  loop.optimizer_state.apply_external_writes(weights);
  for_each_state_tensor(weights, loop.optimizer_state, add);
  if (state.best_epoch >= 0) for_each_tensor(state.best_weights, "trainer.best.", add);
  if (result_is_best) for_each_tensor(weights, "trainer.last.", add);
  for_each_field(state, [&](const char* name, auto value, bool) { run["counters"][name] = value; });
  file.metadata["ffwd.trainer"] = run.dump();
  file.metadata["ffwd.version"] = str_cat({max_index(2, get_format_version(*loop.model().graph))});
  std::vector<double> values = encode_reports(reports);
  file.add_doubles("trainer.reports", values);
  if (!condition_points.empty()) file.add_bytes("trainer.points", condition_points);
  file.write(out);
}

// A checkpoint that has been completely read and validated, so that applying it cannot fail.
template <class S>
struct SavedRun {
  Json run;
  Network<S> net;
  ParameterStore<S> weights{};  // from which training resumes
  RunState<S> state{};
  OptimizerState<S> optimizer_state{};
  std::string_view reports{};
  std::string_view condition_points{};

  // Copies the weights into their old memory, so that the caller's views of them stay valid.
  void apply_to(TrainingLoop<S>& loop) && {
    loop.model().parameters.copy_values(weights);
    loop.state = std::move(state);
    loop.optimizer_state = std::move(optimizer_state);
    loop.optimizer_state.publish_average(weights);
  }
};

inline constexpr std::string_view new_run_advice =
    "; to start a new run, choose another Checkpoint::path";

inline void check_settings(const Json& saved, const Json& expected) {
  for (const auto& setting : expected.items()) {
    const Json saved_value = saved.value(setting.key(), Json());
    if (saved_value == setting.value()) continue;
    throw_error({"its run differs in ", setting.key(), " (", to_printable(saved_value.dump()),
                 " in the file, ", to_printable(setting.value().dump()), " now)", new_run_advice});
  }
}

template <class S>
void read_counters(const Json& counters, RunState<S>& state) {
  for_each_field(state, [&]<class T>(const char* name, T& value, bool is_required) {
    if (!is_required && !counters.contains(name)) return;
    const Json& saved = counters.at(name);
    if (Integer<T> && (!saved.is_number_integer() ||
                       (std::same_as<T, Index> && (saved < -1 || saved > Index{1} << 60))))
      throw_error({"its counter '", name, "' is ", to_printable(saved.dump()),
                   "; expected an integer in [-1, 2^60]"});
    saved.get_to(value);
  });
}

// Reads a network that must have the layers of `model`, which supplies any user-defined activation
// or layer.
template <class S>
Network<S> read_network_like(const Model<S>& model, Safetensors& file) {
  Network<S> net = read_native<S>(
      file, [&](const auto&...) { return std::vector<Activation<S>>(model.get_activations()); },
      [&](const LayerRecord<S>& /*record*/) {
        List<OpPointer<S>> ops;
        for (const LayerInfo<S>& layer : model.layers()) ops.push_back(layer.ops[0]);
        return ops;
      });
  if (!Access::model(net).parameters.has_layout(model.parameters.layout()))
    throw_error({"its network has a different architecture (", net.parameter_count(),
                 " parameters; expected the layers of this one, with ",
                 model.layout().trained_count, ")"});
  return net;
}

// Throws unless the file has each of `settings`. The result refers to `file`.
template <class S>
SavedRun<S> read_checkpoint(TrainingLoop<S>& loop, const Json& settings, Safetensors& file) {
  check_is_single_model(file);
  if (!file.metadata.contains("ffwd.trainer")) throw_error({"it is not a checkpoint of a Trainer"});
  verify_native(file);
  const FpTrapGuard<S> fp_trap_guard;
  const Model<S>& model = loop.model();
  return translate_json_errors("its metadata is malformed", [&] {
    const Json run = parse_json(file.metadata["ffwd.trainer"]);
    check_settings(run.at("settings"), settings);
    SavedRun<S> saved{run, read_network_like(model, file)};
    saved.weights = Access::model(saved.net).parameters;
    read_counters(run.at("counters"), saved.state);

    const auto extract = [&](auto... tensor) { extract_into_block(file, tensor...); };
    saved.optimizer_state = loop.optimizer_state;
    for_each_state_tensor(saved.weights, saved.optimizer_state, extract);
    if (saved.state.best_epoch >= 0)
      for_each_tensor(saved.state.best_weights = saved.weights, "trainer.best.", extract);
    if (file.has_prefix("trainer.last.")) for_each_tensor(saved.weights, "trainer.last.", extract);
    saved.reports = file.extract_tensor("trainer.reports").bytes;
    if (const auto points = file.tensors.extract("trainer.points"))
      saved.condition_points = points.mapped().bytes;
    file.check_all_extracted();
    return saved;
  });
}

}  // namespace ffwd::detail
