// Finds the execution order of the layers in a weight file. The order in which a program defined
// its layers is no evidence of it, so a file loads only if exactly one order is possible.
#pragma once

#include <algorithm>
#include <map>
#include <variant>

#include "ffwd/io/weights/sequences.hpp"

namespace ffwd::detail {

// Each layer takes the outputs of the previous one.
struct PlainChain {};

// What the ordered layers have to be: a plain chain, or layers with the given signatures.
using OrderTarget = std::variant<PlainChain, List<LayerSignature>>;

// A depth-first search for the orders that satisfy `target` and `sequences`. It stops at the
// second, which proves that the order is ambiguous.
class OrderSearch {
 public:
  OrderSearch(const List<ForeignLayer>& layers, const OrderTarget& target,
              List<LayerSequence> sequences)
      : target_(target),
        memberships_(layers.size()),
        is_placed_(layers.size()),
        remaining_steps_(4 * layers.count() + 1'000'000 / layers.count()) {
    for (const ForeignLayer& layer : layers) signatures_.push_back(layer.get_signature());
    add_selector_sequences(layers, sequences);
    for (LayerSequence& sequence : sequences) add_sequence(sequence);
    extend_order();
  }

  // Indices of `layers`.
  const List<List<Index>>& orders() const { return orders_; }

  // Whether the search ended before its step limit.
  bool is_complete() const { return remaining_steps_ >= 0; }

 private:
  struct Membership {
    Index sequence_index;
    Index predecessor_count;  // of members with a lower sort key
  };

  struct Progress {
    Index member_count;
    bool is_contiguous;
    Index placed_count = 0;

    // Whether the next layer has to be a member.
    bool is_open() const { return is_contiguous && placed_count % member_count != 0; }
  };

  // WeightOptions::layers orders all layers of a chain, and otherwise those of equal signature.
  void add_selector_sequences(const List<ForeignLayer>& layers,
                              List<LayerSequence>& sequences) const {
    std::map<LayerSignature, LayerSequence> groups;
    for (Index i = 0; i < layers.count(); ++i) {
      groups[signatures_[std::holds_alternative<PlainChain>(target_) ? 0 : i]].members.push_back(
          {{layers[i].selector_index}, i});
    }
    for (auto& [signature, sequence] : groups) sequences.push_back(std::move(sequence));
  }

  void add_sequence(LayerSequence& sequence) {
    auto& members = sequence.members;
    std::ranges::sort(members, {}, &LayerSequence::Member::sort_key);
    for (Index i = 0, first_equal = 0; i < members.count(); ++i) {
      if (members[i].sort_key != members[first_equal].sort_key) first_equal = i;
      memberships_[members[i].layer_index].push_back({progress_.count(), first_equal});
    }
    progress_.push_back({members.count(), sequence.is_contiguous});
  }

  bool can_be_next(Index layer_index) const {
    if (is_placed_[layer_index] != 0) return false;
    const LayerSignature& signature = signatures_[layer_index];
    if (const auto* const expected = std::get_if<List<LayerSignature>>(&target_)) {
      if (order_.count() == expected->count() || signature != (*expected)[order_.count()])
        return false;
    } else if (!order_.empty() && signature.input_size != signatures_[order_.back()].output_size) {
      return false;
    }
    Index open_count = 0;
    for (const Membership& membership : memberships_[layer_index]) {
      const Progress& progress = progress_[membership.sequence_index];
      if (progress.placed_count < membership.predecessor_count) return false;
      open_count += progress.is_open() ? 1 : 0;
    }
    return open_count == open_count_;
  }

  void set_placed(Index layer_index, bool is_placed) {
    is_placed_[layer_index] = is_placed ? 1 : 0;
    for (const Membership& membership : memberships_[layer_index]) {
      Progress& progress = progress_[membership.sequence_index];
      open_count_ -= progress.is_open() ? 1 : 0;
      progress.placed_count += is_placed ? 1 : -1;
      open_count_ += progress.is_open() ? 1 : 0;
    }
  }

  void extend_order() {
    if (order_.size() == signatures_.size()) return orders_.push_back(order_);
    --remaining_steps_;
    for (Index i = 0; i < signatures_.count() && orders_.count() < 2 && is_complete(); ++i) {
      if (!can_be_next(i)) continue;
      order_.push_back(i);
      set_placed(i, true);
      extend_order();
      set_placed(i, false);
      order_.pop_back();
    }
  }

  const OrderTarget& target_;
  List<LayerSignature> signatures_;
  List<List<Membership>> memberships_;
  List<char> is_placed_;
  Index remaining_steps_;
  List<Progress> progress_;
  Index open_count_ = 0;
  List<Index> order_;
  List<List<Index>> orders_;
};

// Returns `layers` in execution order. If no order agrees with the numbers in the names, the shapes
// alone have to determine it.
inline List<ForeignLayer> sort_layers(const List<ForeignLayer>& layers, const OrderTarget& target,
                                      const List<LayerSequence>& sequences) {
  const OrderSearch search(layers, target, sequences);
  const List<List<Index>>& orders = search.orders();
  if (orders.empty() && search.is_complete() && !sequences.empty())
    return sort_layers(layers, target, {});
  if (orders.empty() && search.is_complete()) {
    throw_error(
        {"its layers (", format_layers(layers),
         ") do not form one chain, in which each takes the outputs of the previous one; list the "
         "layers of one chain, in execution order, in .layers"});
  }
  if (orders.count() > 1 || !search.is_complete()) {
    std::string example;
    if (orders.count() > 1) {
      const auto [first, second] = std::ranges::mismatch(orders[0], orders[1]);
      example = str_cat({": '", to_printable(layers[*first].name), "' may run before or after '",
                         to_printable(layers[*second].name), "'"});
    }
    throw_error({"the shapes and names of its layers (", format_layers(layers),
                 ") do not determine their order", example,
                 "; list them in execution order in .layers"});
  }
  List<ForeignLayer> sorted;
  for (const Index index : orders[0]) sorted.push_back(layers[index]);
  return sorted;
}

}  // namespace ffwd::detail
