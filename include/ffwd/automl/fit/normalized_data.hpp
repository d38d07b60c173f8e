// Preprocessing for fit(): infers the kind of the targets, and normalises the data.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "ffwd/data/classes.hpp"
#include "ffwd/data/gathered.hpp"
#include "ffwd/network/scaling.hpp"

namespace ffwd::detail::fitting {

enum class TargetKind {
  regression,
  multiclass,  // labels or one-hot; a softmax output
  multilabel   // each target is 0 or 1; sigmoid outputs
};

template <class S>
TargetKind infer_target_kind(const SampleView<S>& targets) {
  bool is_binary = true;
  for (Index row = 0; row < targets.rows && is_binary; ++row)
    targets.for_each(row, [&](Index /*col*/, S y) { is_binary &= y == 0 || y == 1; });
  if (!is_binary) return TargetKind::regression;
  return targets.cols > 1 && !find_invalid_label(targets) ? TargetKind::multiclass
                                                          : TargetKind::multilabel;
}

inline List<std::uint32_t> make_permutation(Index count, std::uint64_t seed) {
  List<std::uint32_t> order(static_cast<std::size_t>(count));
  Random(seed).permute(order);
  return order;
}

template <class S>
List<ColumnScale<S>> compute_scales(const SampleView<S>& data, const List<S>& modes = {}) {
  Collective<S> single_process;
  return ColumnStatistics<S>::compute_scales(data, single_process, modes);
}

// Returns the identity if `scales` is empty.
template <class S>
ColumnMap<S> to_column_map(const List<ColumnScale<S>>& scales) {
  return scales.empty() ? ColumnMap<S>() : make_checked_map(to_scaling(scales), scales.count());
}

// Returns an empty selection if `data` has no Jacobians.
template <class S>
SampleView<S> get_jacobians(const Batch<S>& data) {
  if (data.jacobians.data == nullptr) return {};
  return {data.jacobians, data.size(), data.inputs.cols * data.targets.cols};
}

// A normalised copy of all the samples, in the given order. Networks are trained on this copy, and
// get the scaling at the end.
//
// The normalisation of a column depends on that column alone, and commutes with any affine change
// of its units. The search therefore sees the same data in all units.
template <class S>
class NormalizedData {
 public:
  NormalizedData(TargetKind kind, const Batch<S>& data, std::span<const std::uint32_t> order)
      : input_scales_(
            compute_scales(data.inputs, ColumnStatistics<S>::find_majority_values(data.inputs))),
        target_scales_(kind == TargetKind::regression ? compute_scales(data.targets)
                                                      : List<ColumnScale<S>>()),
        inputs_(data.inputs, order, to_column_map(input_scales_)),
        targets_(data.targets, order, to_column_map(target_scales_)),
        jacobians_(get_jacobians(data),
                   order.first(data.jacobians.data == nullptr ? 0 : order.size()),
                   get_jacobian_map(data)) {}

  Batch<S> get_batch() const {
    return {inputs_.view(), targets_.view(), jacobians_.view().dense().matrix};
  }

  // Makes a chain that was trained on get_batch() take and return the caller's units.
  Network<S> attach_scaling(Network<S> net) const {
    // A constant column has no scale, so the effect of its random initial weights would depend on
    // its units. Only Jacobians carry information about it.
    if (get_batch().jacobians.data == nullptr) {
      for (Index i = 0; i < input_scales_.count(); ++i) {
        if (input_scales_[i].is_constant) net.weights(0).col(i).setZero();
      }
      for (Index i = 0; i < target_scales_.count(); ++i) {
        if (!target_scales_[i].is_constant) continue;
        net.weights(net.depth() - 1).row(i).setZero();
        net.biases(net.depth() - 1)[i] = 0;
      }
    }
    set_scaling(net, to_scaling(input_scales_),
                target_scales_.empty() ? std::nullopt : std::optional(to_scaling(target_scales_)));
    return net;
  }

 private:
  ColumnMap<S> get_jacobian_map(const Batch<S>& data) const {
    if (data.jacobians.data == nullptr) return {};
    List<ColumnScale<S>> scales;
    for (const ColumnScale<S>& target : target_scales_) {
      for (const ColumnScale<S>& input : input_scales_)
        scales.push_back({0, target.scale / input.scale, false});
    }
    return to_column_map(scales);
  }

  List<ColumnScale<S>> input_scales_;
  List<ColumnScale<S>> target_scales_;  // empty except for a regression
  GatheredSamples<S> inputs_;
  GatheredSamples<S> targets_;
  GatheredSamples<S> jacobians_;
};

}  // namespace ffwd::detail::fitting
