// The order that the numbers in layer names imply, as in "net.0", "net.2" or "fc1", "fc2".
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "ffwd/io/weights/foreign_layer.hpp"
#include "ffwd/io/weights/tensor_names.hpp"

namespace ffwd::detail {

// A constraint on the execution order: its layers run in the order of their sort keys. Layers with
// equal keys, such as "blocks.0.up" and "blocks.0.down", may run in any order.
struct LayerSequence {
  struct Member {
    List<Index> sort_key;
    Index layer_index;
  };

  List<Member> members{};
  bool is_contiguous = false;  // whether no other layer runs between its first and its last
};

// Finds the sequences of sibling modules whose names differ only in their numbers.
class NumberedSequences {
 public:
  NumberedSequences(const List<ForeignLayer>& layers, bool file_is_ordered)
      : layers_(layers), file_is_ordered_(file_is_ordered) {
    for (Index i = 0; i < layers.count(); ++i) {
      for (std::string_view name = layers[i].name; !name.empty(); name = get_parent_name(name))
        add_member(i, name);
    }
    for (auto& [key, siblings] : groups_) {
      if (key.pattern != index_pattern) continue;
      std::set<Index> indices;
      std::set<ForeignKind> kinds;
      for (const auto& member : siblings.sequence.members) {
        indices.insert(member.sort_key[0]);
        kinds.insert(layers[member.layer_index].kind);
      }
      // A gap is a module without tensors, such as an activation. It marks an nn.Sequential, which
      // runs as a unit. The layers of an nn.ModuleList may be interleaved with others.
      siblings.sequence.is_contiguous = *indices.rbegin() - *indices.begin() >= std::ssize(indices);
      if (!siblings.sequence.is_contiguous && indices.size() > 1 && kinds.size() == 1)
        module_lists_.insert(key.parent);
    }
  }

  // The sequences whose numbers are evidence of the execution order.
  List<LayerSequence> get_ordering_sequences() const {
    List<LayerSequence> sequences;
    for (const auto& [key, siblings] : groups_) {
      if (implies_order(key, siblings)) sequences.push_back(siblings.sequence);
    }
    return sequences;
  }

 private:
  static constexpr std::string_view index_pattern = "0";

  struct Key {
    Index selector_index;
    std::string_view parent;
    std::string pattern;  // the name component, with each number replaced by 0

    auto operator<=>(const Key&) const = default;
  };

  struct Siblings {
    LayerSequence sequence;
    std::set<std::string_view> names;
  };

  // `name` is that of the layer or of a module that contains it.
  void add_member(Index layer_index, std::string_view name) {
    const ForeignLayer& layer = layers_[layer_index];
    std::string component(name.substr(name.find_last_of(name_separators) + 1));
    if (component.find_first_of(decimal_digits) == component.npos) {
      if (layer.weight_role != "kernel") return;
      component += "_0";  // Keras counts "dense", "dense_1", "dense_2".
    }
    std::string pattern;
    for (const char c : component) {
      if (!decimal_digits.contains(c))
        pattern += c;
      else if (!pattern.ends_with('0'))
        pattern += '0';
    }
    Siblings& siblings = groups_[{layer.selector_index, get_parent_name(name), pattern}];
    siblings.sequence.members.push_back({find_numbers(component), layer_index});
    siblings.names.insert(name);
  }

  bool implies_order(const Key& key, const Siblings& siblings) const {
    using Member = LayerSequence::Member;
    const List<Member>& members = siblings.sequence.members;
    if (file_is_ordered_ && !std::ranges::is_sorted(members, {}, &Member::sort_key)) return false;
    if (key.pattern == index_pattern) return true;
    // The numbers in "fc_4_2" and "fc_2_4" are sizes.
    const auto is_named_by_size = [&](const Member& member) {
      return std::ranges::all_of(member.sort_key, [&](Index number) {
        return std::ranges::contains(layers_[member.layer_index].weight().shape, number);
      });
    };
    // "fc1.0", "fc1.1", "fc2.0", "fc2.1" may run as fc1.0, fc2.0, fc1.1, fc2.1.
    const auto is_module_list = [&](std::string_view name) { return module_lists_.contains(name); };
    return !std::ranges::all_of(members, is_named_by_size) &&
           std::ranges::count_if(siblings.names, is_module_list) < 2;
  }

  const List<ForeignLayer>& layers_;
  bool file_is_ordered_;
  std::map<Key, Siblings> groups_;
  std::set<std::string_view> module_lists_;
};

}  // namespace ffwd::detail
