// A separate cost for each range of a network's outputs.
#pragma once

#include <memory>
#include <tuple>

#include "ffwd/data/column_statistics.hpp"
#include "ffwd/losses/multi_head_rules.hpp"

namespace ffwd {

/// One range of outputs, and its cost.
template <class C>
struct Head {
  Count count;        ///< the number of outputs
  C cost;             ///< any cost but a PerHead
  double weight = 1;  ///< the factor of this cost in the sum
};

/// Deduces the cost's type.
template <class C>
Head(Count, C) -> Head<C>;
/// The same with a weight.
template <class C>
Head(Count, C, double) -> Head<C>;

/// The weighted sum of the heads' costs. The heads take the outputs, and the rows of the targets,
/// in order. A head has as many targets as outputs, unless its cost has `target_size()`.
template <class... Costs>
class PerHead {
  static_assert(sizeof...(Costs) > 0, "PerHead needs at least one Head{count, cost}");

 public:
  /// The heads' counts must sum to the network's output size.
  explicit PerHead(Head<Costs>... heads) : heads_(std::move(heads)...) {}

  /// The scaling of the outputs, given that of the targets. `fit_scaling()` calls it.
  template <std::floating_point S>
  Scaling<S> output_scaling(const Scaling<S>& targets) const {
    Scaling<S> outputs;
    Index first_target = 0;
    for_each_head([&](const auto& head) {
      const Index count = Cost<S>(head.cost).get_target_size(head.count, head.count);
      const Scaling<S> part = detail::get_output_scaling<S>(
          head.cost, {targets.mean.segment(first_target, count),
                      targets.deviation.segment(first_target, count)});
      first_target += count;
      outputs.mean.conservativeResize(outputs.mean.size() + part.mean.size());
      outputs.mean.tail(part.mean.size()) = part.mean;
      outputs.deviation.conservativeResize(outputs.deviation.size() + part.deviation.size());
      outputs.deviation.tail(part.deviation.size()) = part.deviation;
    });
    return outputs;
  }

  /// @cond INTERNAL
  template <std::floating_point S>
  std::shared_ptr<const detail::MultiHeadCost<S>> make_rules() const {
    const auto rules = std::make_shared<detail::MultiHeadRules<S>>();
    for_each_head([&](const auto& head) { rules->add_head(head.count, head.cost, head.weight); });
    return rules;
  }
  /// @endcond

 private:
  template <class Visit>
  void for_each_head(const Visit& visit) const {
    std::apply([&](const auto&... head) { (visit(head), ...); }, heads_);
  }

  std::tuple<Head<Costs>...> heads_;
};

}  // namespace ffwd
