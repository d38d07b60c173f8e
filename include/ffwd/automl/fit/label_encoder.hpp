// Renumbers class labels to 0, 1, 2, ..., so that a fit does not depend on how classes are coded.
#pragma once

#include <algorithm>
#include <cmath>

#include "ffwd/automl/fit/normalized_data.hpp"

namespace ffwd::detail::fitting {

// Networks are trained with one output per label that occurs, and then widened to one output per
// label from 0 to the maximum.
template <class S>
class LabelEncoder {
 public:
  LabelEncoder() = default;
  LabelEncoder(const LabelEncoder&) = delete;
  LabelEncoder& operator=(const LabelEncoder&) = delete;

  // Replaces class targets with labels in this object's memory. Other kinds are left unchanged.
  Batch<S> encode_targets(Batch<S> data, TargetKind kind) {
    if (kind != TargetKind::multiclass) return data;
    const SampleView<S> targets = data.targets;
    output_count_ = targets.cols;
    List<int> class_indices(static_cast<std::size_t>(output_count_), -1);
    for (Index row = 0; row < targets.rows; ++row) {
      encoded_labels_.push_back(static_cast<int>(get_class(targets, row)));
      class_indices[encoded_labels_.back()] = 0;
    }
    // Softmax needs two outputs, even if only one label occurs.
    if (std::ranges::count(class_indices, 0) == 1) class_indices[0] = class_indices[1] = 0;
    for (Index label = 0; label < output_count_; ++label) {
      if (class_indices[label] < 0) continue;
      class_indices[label] = static_cast<int>(used_labels_.count());
      used_labels_.push_back(label);
    }
    check_unused_labels();
    for (int& label : encoded_labels_) label = class_indices[label];
    data.targets = {LabelArray{encoded_labels_.data()}, targets.rows, used_labels_.count()};
    return data;
  }

  // Widens the output layer of `net`, which is a chain of dense layers. The logit of an unused
  // label is the mean logit minus a margin, so it is never the maximum, and all unused labels
  // together have a probability below 1 / sample_count.
  Network<S> decode_outputs(Network<S> net) const {
    if (get_unused_count() == 0) return net;
    const Index last = net.depth() - 1;
    List<Index> sizes{net.input_size()};
    for (Index layer = 0; layer < last; ++layer) sizes.push_back(net.biases(layer).size());
    sizes.push_back(output_count_);
    Network<S> decoded(sizes, {.hidden = last > 0 ? net.activation(0) : Activation<S>(Identity{}),
                               .output = net.activation(last)});
    for (Index layer = 0; layer < last; ++layer) {
      decoded.weights(layer) = net.weights(layer);
      decoded.biases(layer) = net.biases(layer);
    }
    const S margin = std::log(static_cast<S>(encoded_labels_.count() * get_unused_count() + 1));
    for (Index input = 0; input < sizes[last]; ++input)
      decoded.weights(last).col(input).setConstant(net.weights(last).col(input).mean());
    decoded.biases(last).setConstant(net.biases(last).mean() - margin);
    for (Index i = 0; i < used_labels_.count(); ++i) {
      decoded.weights(last).row(used_labels_[i]) = net.weights(last).row(i);
      decoded.biases(last)[used_labels_[i]] = net.biases(last)[i];
    }
    return decoded;
  }

 private:
  Index get_unused_count() const { return output_count_ - used_labels_.count(); }

  // Identifiers such as postcodes would give a network that is nearly all unused outputs.
  void check_unused_labels() const {
    const Index max_unused_count = std::max<Index>(10'000, used_labels_.count());
    if (get_unused_count() <= max_unused_count) return;
    Index first_unused = 0;
    while (first_unused < used_labels_.count() && used_labels_[first_unused] == first_unused)
      ++first_unused;
    throw_error({"targets: ", get_unused_count(), " of the labels from 0 to ", output_count_ - 1,
                 " are unused, starting with ", first_unused, "; expected at most ",
                 max_unused_count,
                 ", since each label is one output; renumber the classes from 0 to ",
                 used_labels_.count() - 1});
  }

  Index output_count_ = 0;
  List<Index> used_labels_;   // ascending
  List<int> encoded_labels_;  // for each sample, an index into used_labels_
};

}  // namespace ffwd::detail::fitting
