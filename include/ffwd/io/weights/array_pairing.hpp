// Pairs the weight matrices of an .npz file with their biases. The arrays may have any names.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "ffwd/io/weights/foreign_layer.hpp"
#include "ffwd/io/weights/tensor_names.hpp"

namespace ffwd::detail {

inline ForeignLayer make_array_layer(const NamedTensor* weight, const NamedTensor* bias) {
  ForeignLayer layer{weight->name, ForeignKind::dense, {weight}, {weight, bias}};
  if (bias != nullptr) layer.tensors.push_back(bias);
  return layer;
}

// If one word of `name` is in `role_words`, returns the other words and the numbers. These are
// equal for the weight and the bias of a layer: "W1" and "b1", or "fc_w" and "fc_b".
inline std::optional<std::string> get_pairing_key(
    std::string_view name, std::initializer_list<std::string_view> role_words) {
  List<std::string> words = find_words(name);
  if (std::erase_if(words, [&](const auto& word) { return is_one_of(word, role_words); }) != 1)
    return std::nullopt;
  std::string key;
  for (const std::string& word : words) key += word + ".";
  for (const Index number : find_numbers(name)) key += str_cat({number, "."});
  return key;
}

inline std::optional<std::string> get_weight_key(const NamedTensor& array) {
  if (array.shape.count() != 2) return std::nullopt;
  return get_pairing_key(array.name, {"w", "weight", "weights", "coef", "coefs", "kernel"});
}

// Pairs arrays[i * step] with arrays[i * step + bias_offset]. Empty unless all shapes agree.
inline List<ForeignLayer> pair_by_position(const List<const NamedTensor*>& arrays, Index step,
                                           Index bias_offset) {
  List<ForeignLayer> layers;
  for (Index i = 0; arrays.count() % 2 == 0 && i < arrays.count() / 2; ++i) {
    const NamedTensor* const weight = arrays[i * step];
    const NamedTensor* const bias = arrays[i * step + bias_offset];
    if (weight->shape.count() != 2 ||
        !(bias->is_vector_of(weight->shape[0]) || bias->is_vector_of(weight->shape[1])))
      return {};
    layers.push_back(make_array_layer(weight, bias));
  }
  return layers;
}

// Pairs by name. The remaining arrays are paired by position if they alternate between weight and
// bias, or are all weights followed by all biases, but not both.
inline List<ForeignLayer> pair_arrays(const List<const NamedTensor*>& arrays) {
  std::map<std::string, const NamedTensor*> biases;
  for (const NamedTensor* array : arrays) {
    const auto key =
        get_pairing_key(array->name, {"b", "bias", "biases", "intercept", "intercepts"});
    if (key) biases.emplace(*key, array);
  }
  List<ForeignLayer> layers;
  List<const NamedTensor*> unpaired = arrays;
  for (const NamedTensor* array : arrays) {
    const auto key = get_weight_key(*array);
    if (!key || !biases.contains(*key)) continue;
    const NamedTensor* const bias = biases.extract(*key).mapped();
    layers.push_back(make_array_layer(array, bias));
    std::erase(unpaired, array);
    std::erase(unpaired, bias);
  }
  std::erase_if(unpaired, [](const NamedTensor* array) { return is_statistic_name(array->name); });
  const List<ForeignLayer> alternating = pair_by_position(unpaired, 2, 1);
  const List<ForeignLayer> grouped = pair_by_position(unpaired, 1, unpaired.count() / 2);
  if (alternating.empty() && grouped.empty()) {
    for (const NamedTensor* array : unpaired) {
      if (get_weight_key(*array)) layers.push_back(make_array_layer(array, nullptr));
    }
  } else if (alternating.empty() || grouped.empty() || unpaired.count() == 2) {
    layers.append_range(alternating.empty() ? grouped : alternating);
  }
  return layers;
}

}  // namespace ffwd::detail
