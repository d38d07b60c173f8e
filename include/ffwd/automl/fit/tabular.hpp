// The tabular model: a piecewise-linear input encoding, and an ensemble of small networks, each
// early-stopped on one cross-validation fold.
#pragma once

#include <algorithm>
#include <bit>

#include "ffwd/automl/fit/ensemble.hpp"
#include "ffwd/automl/fit/label_encoder.hpp"
#include "ffwd/automl/fit/result.hpp"
#include "ffwd/automl/fit/search.hpp"

namespace ffwd::detail::fitting {

inline constexpr Index fold_count = 5;

// Overrides the defaults of a tabular fit.
struct EnsemblePlan {
  std::span<const Index> fold_indices{};  // per sample, below fold_count; empty for random folds
  Index member_count = 0;                 // 0 derives it from FitOptions::effort
};

// Returns each sample's fold index, stratified by class. Duplicate samples share a fold, so that
// none leaks from the training set into the validation set.
template <class S>
List<Index> assign_folds(const Batch<S>& data, TargetKind kind, bool is_lookup,
                         std::uint64_t seed) {
  List<std::pair<std::uint64_t, Index>> hashes;
  for (Index row = 0; row < data.size(); ++row) {
    std::uint64_t hash = 0;
    for (const SampleView<S>& values : {data.inputs, data.targets}) {
      values.for_each(row, [&](Index col, S x) {
        if (x != 0)
          hash += mix(mix(seed, static_cast<std::uint64_t>(col)),
                      std::bit_cast<std::uint64_t>(static_cast<double>(x)));
      });
      hash = mix(seed, hash);
    }
    hashes.emplace_back(hash, row);
  }
  const auto get_stratum = [&](Index row) {
    return kind == TargetKind::regression ? 0 : get_class(data.targets, row);
  };
  for (auto& [hash, row] : hashes)
    hash = hash >> 16 | static_cast<std::uint64_t>(get_stratum(row)) << 48;
  std::ranges::sort(hashes);
  Index distinct_count = 0;
  for (Index i = 0; i < hashes.count(); ++i)
    distinct_count += i == 0 || hashes[i].first != hashes[i - 1].first ? 1 : 0;
  // If the inputs are one or two categories (`is_lookup`), or have few distinct values, future
  // samples will be duplicates too, so duplicates are not grouped.
  const bool groups_duplicates = !is_lookup && distinct_count >= 4 * fold_count;
  List<Index> folds(hashes.size());
  for (Index i = 0, group_index = 0; i < hashes.count(); ++i) {
    if (i > 0 && (!groups_duplicates || hashes[i].first != hashes[i - 1].first)) ++group_index;
    folds[hashes[i].second] = group_index % fold_count;
  }
  return folds;
}

template <class S>
class TabularTrainer {
 public:
  TabularTrainer(const Batch<S>& data, TargetKind kind, const LabelEncoder<S>& label_encoder,
                 const FitOptions& options, const EnsemblePlan& plan)
      : data_(data),
        kind_(kind),
        label_encoder_(label_encoder),
        options_(options),
        encoder_(data.inputs),
        nonzeros_per_sample_(estimate_nonzeros_per_sample()),
        fixed_folds_(plan.fold_indices),
        // With two members, each sample is in the training set of at least one.
        member_count_(
            plan.member_count > 0
                ? plan.member_count
                : std::clamp<Index>(std::llround(fold_count * options.effort), 2, 5 * fold_count)),
        fold_count_(fixed_folds_.empty() ? fold_count : (std::ranges::max)(fixed_folds_) + 1) {
    if (kind != TargetKind::regression) return;
    constexpr S max_value = (std::numeric_limits<S>::max)();
    bounds_ = {compute_scales(data.targets), Vector<S>::Constant(data.targets.cols, max_value),
               Vector<S>::Constant(data.targets.cols, -max_value)};
    target_map_ = to_column_map(bounds_->member_scales);
    const GatheredSamples<S> targets(data.targets, make_permutation(data.size(), 0), {}, true);
    const SampleView<S> dense_targets = targets.view();
    S* const minimum = bounds_->minimum.data();
    S* const maximum = bounds_->maximum.data();
    for (Index row = 0; row < data.size(); ++row) {
      dense_targets.for_each(row, [&](Index column, S y) {
        minimum[column] = (std::min)(minimum[column], y);
        maximum[column] = (std::max)(maximum[column], y);
      });
    }
  }

  Fit<S> train_ensemble() {
    std::vector<Network<S>> members;
    std::vector<Network<S>> constant_members;
    std::vector<Fold<S>> folds;
    List<Index> fold_indices(fixed_folds_.begin(), fixed_folds_.end());
    for (Index member_index = 0; member_index < member_count_ && !is_stopped_; ++member_index) {
      if (fixed_folds_.empty() && member_index % fold_count == 0)
        fold_indices = assign_folds(data_, kind_,
                                    encoder_.has_only_binary_inputs() && nonzeros_per_sample_ <= 2,
                                    mix(options_.seed, static_cast<std::uint64_t>(member_index)));
      List<std::uint32_t> split_rows[2];  // training, validation
      for (const std::uint32_t row : make_permutation(data_.size(), options_.seed))
        split_rows[fold_indices[row] == member_index % fold_count_ ? 1 : 0].push_back(row);
      History history =
          train_member(member_index, split_rows[0], split_rows[1], members, constant_members);
      if (member_index < fold_count_)
        folds.push_back({merge_members({&members.back(), 1}),
                         {split_rows[1].begin(), split_rows[1].end()},
                         std::move(history)});
    }
    const bool is_better_than_constant =
        is_significantly_better(validation_cost_, constant_cost_, validation_count_);
    for (std::size_t member_index = 0; !is_better_than_constant && member_index < folds.size();
         ++member_index)
      folds[member_index].network = merge_members({&constant_members[member_index], 1});
    Fit<S> result{merge_members(is_better_than_constant ? members : constant_members),
                  is_better_than_constant ? "tabular" : "constant"};
    result.folds = std::move(folds);
    return result;
  }

 private:
  double estimate_nonzeros_per_sample() const {
    List<std::uint32_t> rows = make_permutation(data_.size(), options_.seed);
    rows.resize((std::min)(rows.size(), std::size_t{2000}));
    return static_cast<double>(encoder_.encode_rows(data_.inputs, rows).values.size()) /
           static_cast<double>(rows.size());
  }

  Network<S> merge_members(std::span<const Network<S>> members) const {
    return create_ensemble(encoder_.get_bins(), data_.inputs.cols, members, bounds_);
  }

  History train_member(Index member_index, std::span<const std::uint32_t> rows,
                       std::span<const std::uint32_t> validation_rows,
                       std::vector<Network<S>>& members,
                       std::vector<Network<S>>& constant_members) {
    // The features take far more memory than the inputs, so they are encoded per member. Above a
    // density of 1/8 dense products are faster, and are used for up to 2^26 values.
    const Index feature_count = encoder_.get_bins().count();
    const EncodedFeatures<S> features =
        encoder_.encode_rows(data_.inputs, rows, nonzeros_per_sample_);
    SampleView<S> inputs(features.get_view(), std::ssize(rows), feature_count);
    Matrix<S> dense_inputs;
    if (8 * nonzeros_per_sample_ > static_cast<double>(feature_count) &&
        feature_count * inputs.rows < 1 << 26) {
      dense_inputs.resize(feature_count, inputs.rows);
      copy_rows(choose_isa(), inputs, to_block(dense_inputs));
      inputs = view_columns(dense_inputs);
    }
    const GatheredSamples<S> targets(data_.targets, rows, target_map_);

    validation_rows =
        validation_rows.first((std::min)(validation_rows.size(), std::size_t{10'000}));
    const EncodedFeatures<S> validation_features =
        encoder_.encode_rows(data_.inputs, validation_rows);
    const GatheredSamples<S> validation_targets(data_.targets, validation_rows, target_map_);
    const Dataset<S, SampleView<S>, SampleView<S>> validation{
        SampleView<S>(validation_features.get_view(), std::ssize(validation_rows), feature_count),
        validation_targets.view()};

    const std::uint64_t seed = mix(options_.seed, static_cast<std::uint64_t>(member_index));
    // On a small table a wide network is no more accurate, and would make exports large.
    const double relative_size = static_cast<double>(data_.size() * feature_count) / 6400;
    const Index width =
        4 * static_cast<Index>(std::clamp(3 * relative_size * relative_size, 3.0, 24.0));
    Network<S> net({feature_count, width, width, width, data_.targets.cols},
                   {.hidden = Relu{}, .output = get_output_activation<S>(kind_), .seed = seed});
    initialize_output_layer(net, kind_, targets.view(), S(0.1));

    Network<S> constant_net = net;
    constant_net.weights(net.depth() - 1).setZero();

    const Index batch_size = std::clamp<Index>(std::ssize(rows) / 32, 16, 256);
    const auto steps_per_epoch = static_cast<double>(divide_up(std::ssize(rows), batch_size));
    const double length_factor = options_.effort * fold_count / static_cast<double>(member_count_);
    const auto steps_to_epochs = [&](double step_count, double min_epochs) {
      return std::llround(std::fmax(step_count / steps_per_epoch, min_epochs));
    };
    const Index patience = steps_to_epochs(batch_size < 128 ? 400 : 200, 3);
    const Index epochs = steps_to_epochs(length_factor * 4000, std::fmax(1, 10 * length_factor));
    TrainOptions<S> options{
        .epochs = epochs,
        .batch_size = batch_size,
        .optimizer = AdamW{.rate = 0.003 * std::sqrt(96 / static_cast<double>(width)),
                           .beta2 = 0.95,
                           .weight_decay = kind_ == TargetKind::regression ? 0.05 : 0.5},
        .average = 0.99,
        .validation = validation,
        .early_stopping = {.patience = patience},
        .seed = seed,
        .threads = options_.threads};
    // n samples give no evidence for a probability below 1 / n.
    options.cost = kind_ == TargetKind::regression
                       ? Cost<S>(Quadratic{})
                       : CrossEntropy{.label_smoothing = 1 / static_cast<double>(data_.size())};
    double member_progress = 0;
    options.on_epoch = [&](const EpochReport& report) {
      member_progress =
          report.epochs_left == 0
              ? 1
              : member_progress + (1 - member_progress) / static_cast<double>(3 * patience);
      if (options_.on_progress)
        options_.on_progress((static_cast<double>(member_index) + member_progress) /
                             static_cast<double>(member_count_));
      is_stopped_ = options_.on_epoch(report) == Control::Stop;
      return is_stopped_ ? Control::Stop : Control::Continue;
    };
    History history = train(net, inputs, targets.view(), options);
    if (member_index < fold_count_) {
      const auto count = static_cast<double>(validation_rows.size());
      validation_cost_ += count * mean_cost(net, validation, options.cost);
      constant_cost_ += count * mean_cost(constant_net, validation, options.cost);
      validation_count_ += std::ssize(validation_rows);
    }
    members.push_back(label_encoder_.decode_outputs(std::move(net)));
    constant_members.push_back(label_encoder_.decode_outputs(std::move(constant_net)));
    return history;
  }

  const Batch<S>& data_;
  const TargetKind kind_;
  const LabelEncoder<S>& label_encoder_;
  const FitOptions& options_;
  const PiecewiseLinearEncoder<S> encoder_;
  const double nonzeros_per_sample_;  // after encoding
  const std::span<const Index> fixed_folds_;
  const Index member_count_;
  const Index fold_count_;
  std::optional<TargetBounds<S>> bounds_;
  ColumnMap<S> target_map_;
  double validation_cost_ = 0;  // summed over the validation samples
  double constant_cost_ = 0;
  Index validation_count_ = 0;
  bool is_stopped_ = false;
};

}  // namespace ffwd::detail::fitting
