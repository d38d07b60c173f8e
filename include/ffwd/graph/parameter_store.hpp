// A network's tensors, in one allocation. Gradients and optimizer state have the same layout, so
// one offset addresses all three.
#pragma once

#include <memory>
#include <string>

#include "ffwd/core/buffer.hpp"
#include "ffwd/core/error.hpp"
#include "ffwd/core/list.hpp"
#include "ffwd/kernels/block.hpp"

namespace ffwd::detail {

enum class ParameterRole : unsigned char {
  Trained,
  Constant,
  Statistic,  // is updated by its op during training, and not by the optimizer
};

// One tensor. Its shape is the kernels': a row for each input, and a column for each output.
struct ParameterInfo {
  std::string name;  // An op gives "weight"; the graph makes that "0.weight".
  Index rows = 1;
  Index cols = 1;
  bool is_matrix = false;  // Only matrices are penalized by l1 and l2.
  ParameterRole role = ParameterRole::Trained;
  bool is_table = false;  // whether its gradient is row-sparse, whatever the inputs

  // The graph sets the rest.
  Index layer = 0;        // that owns it
  Index dense_index = 0;  // the dense layer whose entry in layer_rates applies to it
  Index use_count = 1;
  Index stride = 0;
  Index offset = 0;

  bool is_trained() const { return role == ParameterRole::Trained; }
};

struct ParameterLayout {
  // The indices of a dense layer's tensors. Without a bias, `bias` is -1.
  struct DenseLayer {
    Index layer, weights, bias;
  };

  List<ParameterInfo> tensors;
  List<DenseLayer> dense_layers;  // those that weights(l) counts
  List<double>
      signature;  // the architecture, without activations; equal ones mean compatible layouts
  Index padded_size = 0;
  Index stored_count = 0;
  Index trained_count = 0;

  const DenseLayer& get_dense_layer(Index l) const {
    if (l < 0 || l >= dense_layers.count())
      throw_error({"there is no layer ", l, "; expected a dense layer index in [0, ",
                   dense_layers.count() - 1, "]"});
    return dense_layers[l];
  }

  FFWD_COLD const ParameterInfo& get_tensor(std::string_view name) const {
    for (const ParameterInfo& tensor : tensors) {
      if (tensor.name == name) return tensor;
    }
    std::string names;
    for (const ParameterInfo& tensor : tensors) names += (names.empty() ? "" : ", ") + tensor.name;
    throw_error({"there is no tensor '", name, "'; expected one of ", names});
  }
};

template <class S>
class ParameterStore {
 public:
  using Layout = std::shared_ptr<const ParameterLayout>;

  ParameterStore() = default;

  // All values start at zero.
  explicit ParameterStore(Layout layout)
      : layout_(std::move(layout)), values_(Buffer<S>::zeros(layout_->padded_size)) {}

  // A store with the layout of `other`, and uninitialized values.
  static ParameterStore allocate_like(const ParameterStore& other) {
    ParameterStore result;
    result.layout_ = other.layout_;
    result.values_ = Buffer<S>(other.padded_size());
    return result;
  }

  ParameterStore(const ParameterStore&) = default;
  ParameterStore(ParameterStore&&) noexcept = default;
  ~ParameterStore() = default;

  ParameterStore& operator=(const ParameterStore& other) {
    if (this == &other) return *this;
    values_ = other.values_;  // first, since it may throw
    layout_ = other.layout_;
    return *this;
  }

  // The values keep their address if the layout stays, since a user may hold views of them.
  ParameterStore& operator=(ParameterStore&& other) noexcept {
    if (this == &other) return *this;
    if (has_layout(other.layout_))
      copy_values(other);
    else
      values_ = std::move(other.values_);
    layout_ = std::exchange(other.layout_, nullptr);
    return *this;
  }

  // `other` has this layout. Nothing is allocated or freed.
  void copy_values(const ParameterStore& other) { values_ = other.values_; }

  bool operator==(const ParameterStore& other) const {
    if (!has_layout(other.layout_)) return false;
    bool is_equal = true;
    for_each([&](const S& value) { is_equal &= value == other.data()[&value - data()]; }, true);
    return is_equal;
  }

  // Null if this store is empty, or was moved from.
  const Layout& layout() const { return layout_; }
  bool has_layout(const Layout& other) const {
    return layout_ && other && (layout_ == other || layout_->signature == other->signature);
  }

  const List<ParameterInfo>& tensors() const { return layout_->tensors; }
  Block<S> operator[](const ParameterInfo& tensor) const {
    return {data() + tensor.offset, tensor.rows, tensor.cols, tensor.stride};
  }
  Block<S> operator[](Index index) const { return (*this)[tensors()[index]]; }

  // Those of dense layer l.
  Block<S> weights(Index l) const { return (*this)[layout_->get_dense_layer(l).weights]; }
  Block<S> biases(Index l) const {
    const Index index = layout_->get_dense_layer(l).bias;
    if (index < 0)
      throw_error({"dense layer ", l, " has no biases, since it was made with .bias = false"});
    return (*this)[index];
  }

  S* data() const { return values_.data(); }
  Index padded_size() const { return values_.size(); }
  Block<S> flat() const { return {data(), 1, padded_size(), padded_size()}; }

  // Visits every trained value, tensor by tensor, and each matrix input by input.
  template <class Visit>
  void for_each(Visit visit, bool includes_untrained = false) const {
    for (const ParameterInfo& tensor : tensors()) {
      const Block<S> block = (*this)[tensor];
      for (Index row = 0; row < block.rows && (tensor.is_trained() || includes_untrained); ++row) {
        for (Index col = 0; col < block.cols; ++col) visit(block.row(row)[col]);
      }
    }
  }

 private:
  Layout layout_;
  Buffer<S> values_;
};

}  // namespace ffwd::detail
