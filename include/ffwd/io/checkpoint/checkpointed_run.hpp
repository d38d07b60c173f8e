// A training run that saves checkpoints, and resumes from an existing one.
#pragma once

#include <filesystem>
#include <string>

#include "ffwd/core/system/atomic_file.hpp"
#include "ffwd/io/checkpoint/condition_state.hpp"
#include "ffwd/io/checkpoint/trainer_file.hpp"
#include "ffwd/training/trainer.hpp"

namespace ffwd {

/// Where and how often `train()` saves its state.
struct Checkpoint {
  std::filesystem::path path;  ///< The checkpoint file.
  Count every = 1;             ///< The interval in epochs. The last epoch is always saved.
  EpochCallback on_saved{};    ///< Is called after each save. Control::Stop pauses the run.
};

namespace detail {

// A call of train() with a checkpoint. Only rank 0 reads and writes the files.
template <class S>
class CheckpointedRun {
 public:
  CheckpointedRun(Trainer<S>& trainer, const EpochData<S>& data, const Checkpoint& checkpoint)
      : net_(Access::get_network(trainer)),
        loop_(Access::loop(trainer)),
        data_(data),
        conditions_(data.conditions, loop_.ranks),
        checkpoint_(checkpoint),
        log_{checkpoint.path, get_report_bytes(data.conditions.size())} {
    log_.path += ".ffwd-reports";
  }

  History train() {
    check_count(1, checkpoint_.every, "Checkpoint::every");
    Batch<S> checked_samples = data_.samples;
    loop_.prepare_data(checked_samples, loop_.options.sample_weights, false);
    loop_.ranks.check_models_match(loop_.model(), false);
    loop_.refresh_conditions(data_.conditions);
    describe_run();
    loop_.state.begin(loop_.options.epochs);
    std::error_code ignored;
    if (loop_.ranks.any(is_writer() && std::filesystem::status(checkpoint_.path, ignored).type() !=
                                           std::filesystem::file_type::not_found))
      with_error_context("cannot resume from " + path_to_utf8(checkpoint_.path), [&] { resume(); });
    else
      check_can_save();
    return loop_.train(data_, [&] { save_if_due(); });
  }

 private:
  bool is_writer() const { return loop_.ranks.rank() == 0; }

  std::string broadcast_from(Index rank, std::string text) {
    loop_.ranks.broadcast(text, rank);
    return text;
  }

  void describe_run() {
    Json settings = get_settings_json(loop_);
    settings["data"] = to_hex(compute_fingerprint(data_.samples, loop_.options.target_jacobians));
    settings["conditions"] = data_.conditions.empty() ? Json() : Json(data_.conditions.size());
    for (const char* key : per_rank_settings) {
      std::uint64_t checksum = 0;
      for (Index rank = 0; rank < loop_.ranks.size(); ++rank)
        checksum = compute_checksum(broadcast_from(rank, settings[key]), checksum);
      if (loop_.ranks.is_distributed()) settings[key] = to_hex(checksum);
    }
    run_ = {{"settings", settings},
            {"start", to_hex(compute_fingerprint(loop_.model().parameters))}};
  }

  // Throws before the first epoch if the first save would fail.
  void check_can_save() {
    make_native_writer(net_);
    if (is_writer()) check_writable(checkpoint_.path);
    loop_.ranks.any(true);  // A barrier, at which the other ranks receive the error.
  }

  void resume() {
    const std::string bytes =
        broadcast_from(0, is_writer() ? InputFile(checkpoint_.path).read_all(max_model_bytes) : "");
    Safetensors file(bytes);
    Json settings = run_["settings"];
    settings.erase("epochs");
    SavedRun<S> saved = read_checkpoint(loop_, settings, file);
    translate_json_errors("its metadata is malformed", [&] {
      conditions_.check_saved(saved.run, saved.condition_points, saved.state.epochs);
      check_same_start(saved);
      extend_run(saved.state, get_json_size(saved.run.at("settings").at("epochs")));
      log_.count = static_cast<std::size_t>(get_json_size(saved.run.value("logged", Json(0U))));
      log_.checksum = saved.run.value("log_checksum", std::uint64_t{0});
      run_["start"] = saved.run.value("start", "");
    });
    restore_reports(saved);
    if (saved.state.epochs_left > 0) check_can_save();
    if (net_.class_names.empty()) net_.class_names = saved.net.class_names;
    net_.notes.merge(saved.net.notes);
    conditions_.restore_points();
    std::move(saved).apply_to(loop_);
  }

  // The caller's network must have the run's initial weights, or weights that the checkpoint holds.
  void check_same_start(const SavedRun<S>& saved) const {
    const Model<S>& local = loop_.model();
    const Model<S>& stored = Access::model(saved.net);
    if (local.input_map != stored.input_map || local.target_map != stored.target_map)
      throw_error({"its run differs in scaling", new_run_advice});
    // Version 1 has no fingerprint of the starting weights, but its seed is a hash of them.
    const std::string start = saved.run.value("start", "");
    if (start.empty() ? saved.state.seed == loop_.state.seed : start == run_.value("start", ""))
      return;
    for (const ParameterStore<S>* candidate :
         {&stored.parameters, &saved.weights, &saved.state.best_weights}) {
      if (local.parameters == *candidate) return;
    }
    throw_error(
        {"its run started from other weights; to resume it, pass the network as it was "
         "constructed, or load() this file and pass the result",
         new_run_advice});
  }

  // `epochs` may be increased, unless that would have changed the schedule of the completed epochs.
  void extend_run(RunState<S>& state, Index saved_epochs) const {
    const TrainOptions<S>& options = loop_.options;
    if (options.epochs < saved_epochs ||
        (options.epochs > saved_epochs && options.schedule.spans_run()))
      check_settings({{"epochs", saved_epochs}}, {{"epochs", Index{options.epochs}}});
    const bool was_interrupted =
        state.epochs + state.epochs_left < state.first_epoch + saved_epochs;
    const bool has_stopped_early = options.early_stopping.patience > 0 &&
                                   state.stopping.bad_count >= options.early_stopping.patience;
    if (was_interrupted || has_stopped_early)
      state.stop();  // Format version 1 has no `stopped` field.
    if (!state.stopped) state.epochs_left += options.epochs - saved_epochs;
  }

  void restore_reports(SavedRun<S>& saved) {
    const std::string logged = broadcast_from(0, is_writer() ? log_.read() : "");
    if (logged.size() != log_.count * log_.report_bytes) log_.clear();
    RunState<S>& state = saved.state;
    state.reports = decode_reports(logged + std::string(saved.reports), data_.conditions.size());
    for (Index epoch = state.epochs - std::ssize(state.reports);
         EpochReport& report : state.reports) {
      report.epoch = epoch++;
      report.epochs_left = epoch == state.epochs ? state.epochs_left
                                                 : state.first_epoch + loop_.options.epochs - epoch;
    }
  }

  void save_if_due() {
    RunState<S>& state = loop_.state;
    const bool is_finished = state.epochs_left == 0;
    if (state.epochs % checkpoint_.every != 0 && !is_finished) return;
    if (!data_.conditions.empty()) loop_.refresh_conditions(data_.conditions);  // after on_epoch
    const std::string points = conditions_.save(run_);
    if (is_writer()) save(is_finished, points);
    loop_.ranks.any(true);  // A barrier: the other ranks wait for the save.
    if (is_finished) loop_.restore_best_weights();
    if (loop_.ranks.any(checkpoint_.on_saved(state.reports.back()) == Control::Stop))
      state.epochs_left = 0;
  }

  // Reports move to the log once they are larger than the model. A finished run has no log.
  void save(bool is_finished, const std::string& condition_points) {
    const auto get_unlogged_reports = [&] {
      return std::span(loop_.state.reports).subspan(log_.count);
    };
    const auto max_bytes =
        static_cast<std::size_t>(max_index(4096, net_.parameter_count() * Index{sizeof(S)}));
    const bool had_log = log_.count > 0;
    if (is_finished) log_.clear();
    if (!is_finished && get_unlogged_reports().size() * log_.report_bytes > max_bytes)
      log_.append(get_unlogged_reports());
    run_["logged"] = log_.count;
    run_["log_checksum"] = log_.checksum;
    write_atomically(checkpoint_.path, [&](std::ostream& out) {
      write_checkpoint(net_, loop_, run_, get_unlogged_reports(), is_finished, out,
                       condition_points);
    });
    if (std::error_code ignored; is_finished && had_log)
      std::filesystem::remove(log_.path, ignored);
  }

  Network<S>& net_;
  TrainingLoop<S>& loop_;
  const EpochData<S> data_;
  ConditionState<S> conditions_;
  const Checkpoint& checkpoint_;
  ReportLog log_;
  Json run_;  // the "ffwd.trainer" metadata, without the counters
};

}  // namespace detail
}  // namespace ffwd
