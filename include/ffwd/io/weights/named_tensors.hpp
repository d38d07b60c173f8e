// The tensors of a weight file, independent of its format.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "ffwd/io/model_file.hpp"
#include "ffwd/io/tensor.hpp"

namespace ffwd::detail {

inline constexpr Index max_tensor_count = 20'000;

// Limits the tensor bytes that a file may expand to through compression, views or aliases. Trained
// weights barely compress.
class ExpansionLimit {
 public:
  explicit ExpansionLimit(Index file_size)
      : remaining_bytes_(min_index(max_model_bytes, (Index{1} << 25) + 20 * file_size)) {}

  void consume(Index byte_count) {
    if ((remaining_bytes_ -= byte_count) < 0)
      throw_error({"it would unpack to more than the limit of 32 MiB plus 20 times its size"});
  }

 private:
  Index remaining_bytes_;
};

struct NamedTensor : Tensor {
  static constexpr Index no_state_dict = -1;

  std::string name;
  Index state_dict = 0;  // index in NamedTensors::state_dict_names

  // Whether it is a checkpoint entry outside every state dict.
  bool is_auxiliary() const { return state_dict == no_state_dict; }

  // Whether its shape is [length], [1 x length] or [length x 1].
  bool is_vector_of(Index length) const {
    return shape == List<Index>{length} || shape == List<Index>{1, length} ||
           shape == List<Index>{length, 1};
  }
};

enum class WeightsFormat { ffwd, safetensors, torch, npz };

struct NamedTensors {
  WeightsFormat format = WeightsFormat::safetensors;
  List<NamedTensor> tensors{};
  List<std::string> state_dict_names{""};
  std::map<std::string, double> epsilons{};  // by layer name; only ffwd's files record them
  std::deque<std::string> memory{};          // the tensors' bytes, unless the caller owns them

  // Whether `tensors` is in the order in which the program defined them.
  bool is_ordered() const { return format == WeightsFormat::torch || format == WeightsFormat::npz; }
};

inline std::string format_tensor(const NamedTensor& tensor) {
  return str_cat({"'", to_printable(tensor.name), "' ", format_shape(tensor.shape)});
}

// Joins format_item(item) with commas, for the first 32 items.
template <class Item, class FormatItem>
std::string format_list(const List<Item>& items, const FormatItem& format_item) {
  const Index shown_count = min_index(items.count(), 32);
  std::string text;
  for (Index i = 0; i < shown_count; ++i) text += (i == 0 ? "" : ", ") + format_item(items[i]);
  if (shown_count < items.count()) text += str_cat({" and ", items.count() - shown_count, " more"});
  return text;
}

inline std::string format_tensors(const List<const NamedTensor*>& tensors) {
  return format_list(tensors, [](const NamedTensor* tensor) { return format_tensor(*tensor); });
}

}  // namespace ffwd::detail
