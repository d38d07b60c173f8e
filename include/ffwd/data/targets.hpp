// The parameter type through which every function accepts its targets.
#pragma once

#include <initializer_list>
#include <iterator>

#include "ffwd/core/list.hpp"
#include "ffwd/data/batch.hpp"
#include "ffwd/data/samples.hpp"

namespace ffwd {

/// A range of integers, such as class labels.
template <class T>
concept IntegerRange = requires(T& range) {
  requires Integer<std::remove_cvref_t<decltype(*std::ranges::begin(range))>>;
};

/// A parameter type to which targets convert implicitly: any SampleData, or one class label per
/// sample. A label represents a one-hot vector or, if there is a single output, the value 0 or 1.
template <std::floating_point S>
class Targets {
 public:
  /// From values. An Eigen vector of integers is read as labels unless it has the shape of the
  /// outputs.
  template <SampleData T>
  Targets(const T& targets) : values_(targets) {
    if constexpr (IntegerRange<const T>) bind_labels(targets);
  }
  /// From class labels, which start at 0.
  template <IntegerRange Labels>
    requires(!SampleData<std::remove_cvref_t<Labels>>)
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload)
  Targets(Labels&& labels) : values_(detail::SampleView<S>()) {
    bind_labels(labels);
  }
  /// From a braced list of class labels.
  Targets(std::initializer_list<int> labels) : values_(detail::SampleView<S>()) {
    bind_labels(labels);
  }
  /// From values that are already converted.
  Targets(const Samples<S>& values) : values_(values.view()) {}

  /// @cond INTERNAL
  Targets(const detail::SampleView<S>& values) : values_(values) {}

  // An Eigen vector of integers is ambiguous. It is read as values if it is `outputs` × `samples`.
  detail::SampleView<S> view(Index outputs, Index samples) const {
    if (label_count_ < 0 || (values_.features() == outputs && values_.count() == samples))
      return values_.view();
    return {labels_, label_count_, outputs};
  }

  // For use without a network. The class count is the largest label plus 1, and at least 2.
  detail::SampleView<S> view() const {
    if (label_count_ < 0 || values_.count() > 1) return values_.view();
    constexpr Index max_class_count = Index{1} << 24;
    Index class_count = 2;
    for (Index i = 0; i < label_count_; ++i) {
      const Index label = labels_.labels[i];
      if (label < 0 || label >= max_class_count)
        detail::throw_error({"sample ", i, " has label ", label,
                             " but labels run from 0 to at most ", max_class_count - 1});
      class_count = detail::max_index(class_count, label + 1);
    }
    return {labels_, label_count_, class_count};
  }
  /// @endcond

 private:
  template <class Labels>
  void bind_labels(Labels& labels) {
    if constexpr (!SampleData<std::remove_const_t<Labels>> && requires {
                    { std::data(labels) } -> std::convertible_to<const int*>;
                  }) {
      labels_.labels = std::data(labels);
      label_count_ = std::ssize(labels);
    } else {
      for (const auto label : labels) {
        if (!std::in_range<int>(+label))
          detail::throw_error({"sample ", copy_.size(), " has label ", +label,
                               ", which names no class; expected a value that fits in an int"});
        copy_.push_back(static_cast<int>(label));
      }
      labels_.labels = copy_.data();
      label_count_ = copy_.count();
    }
  }

  Samples<S> values_;
  detail::List<int> copy_;
  detail::LabelArray labels_{};
  Index label_count_ = -1;
};

namespace detail {

// A view of `inputs` and `targets`, for a network with `outputs` outputs.
template <class S>
Batch<S> make_batch(const Samples<S>& inputs, const Targets<S>& targets, Index outputs) {
  return {inputs.view(), targets.view(outputs, inputs.count())};
}

}  // namespace detail
}  // namespace ffwd
