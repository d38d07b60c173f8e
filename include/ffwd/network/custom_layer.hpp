// What a user's own layer is, and the adapter that calls it on Eigen views.
#pragma once

#include <concepts>
#include <string>
#include <vector>

#include "ffwd/core/count.hpp"
#include "ffwd/data/view.hpp"
#include "ffwd/kernels/policy.hpp"
#include "ffwd/ops/custom_op.hpp"

namespace ffwd {

/// One trained tensor of a user's layer.
struct TensorSpec {
  std::string name;      ///< an identifier, which follows the layer's number in the tensor's name
  Count rows;            ///< of its views
  Count cols = 1;        ///< With more than one it is a matrix, to which l1 and l2 apply.
  double initial = 0;    ///< the mean of its first values
  double deviation = 0;  ///< their standard deviation
};

/// The tensors of a user's layer, or their gradients, in the order of its `tensors()`.
template <std::floating_point S, bool IsWritable>
class TensorViews {
 public:
  /// @cond INTERNAL
  explicit TensorViews(const detail::TensorBlocks<S>& blocks) : blocks_(blocks) {}
  /// @endcond

  /// A view of tensor `index`.
  auto operator[](Count index) const {
    if (index < 0 || index >= blocks_.count)
      detail::throw_error({"a layer reads tensor ", Index{index}, "; expected an index in [0, ",
                           blocks_.count - 1, "], as in its tensors()"});
    if constexpr (IsWritable)
      return detail::make_matrix_view(blocks_[index], "a gradient has the shape of its tensor");
    else
      return detail::make_const_view(blocks_[index]);
  }

 private:
  detail::TensorBlocks<S> blocks_;
};

/// A user's layer. docs/graphs.md describes its `forward`, `backward` and `tensors`.
template <class L>
concept CustomLayer = std::copy_constructible<L> && requires(const L layer, Index input_size) {
  { layer.output_size(input_size) } -> std::convertible_to<Index>;
};

namespace detail {

template <class S, CustomLayer L>
class CustomLayerOp final : public CustomOp<S> {
 public:
  explicit CustomLayerOp(L layer) : layer_(std::move(layer)) {}

  std::string_view get_label() const override { return get_policy_name<L>(); }
  List<double> get_settings() const override {
    L copy = layer_;  // parameters() is not const
    const std::vector<double> values = get_policy_parameters(copy);
    return {values.begin(), values.end()};
  }

 private:
  using Input = const ConstMatrixView<S>&;
  using Output = MatrixView<S>&;
  using Tensors = const TensorViews<S, false>&;
  using Gradients = TensorViews<S, true>&;

  static constexpr bool has_tensors = requires(const L layer) { layer.tensors(Index{}); };
  static constexpr bool has_backward_rule =
      has_tensors ? requires(const L layer, Input x, Output y, Tensors t, Gradients g) {
        layer.backward(x, x, y, t, g);
      } : requires(const L layer, Input x, Output y) { layer.backward(x, x, y); };

  static_assert(
      has_tensors
          ? requires(const L layer, Input x, Output y, Tensors t) { layer.forward(x, y, t); }
          : requires(const L layer, Input x, Output y) { layer.forward(x, y); },
      "a layer needs `void forward(const auto& inputs, auto& outputs) const`, with a third "
      "parameter `const auto& tensors` if it has tensors()");
  // Only a matrix can be made from {}; a view cannot, and `auto` cannot be deduced from it.
  static_assert(
      !requires(const L layer, Input x) { layer.forward(x, {}); } &&
          !requires(const L layer, Input x, Tensors t) { layer.forward(x, {}, t); } &&
          !requires(const L layer, Input x) { layer.backward(x, x, {}); } &&
          !requires(const L layer, Input x, Tensors t, Gradients g) {
            layer.backward(x, x, {}, t, g);
          },
      "a layer that takes its result as a matrix writes only to a copy; take `auto&`");

  Index get_output_size(Index input_size) const override { return layer_.output_size(input_size); }

  List<CustomTensor> get_tensors([[maybe_unused]] Index input_size) const override {
    List<CustomTensor> tensors;
    if constexpr (has_tensors) {
      for (const TensorSpec& spec : layer_.tensors(input_size))
        tensors.push_back(
            {{spec.name, spec.cols, spec.rows, spec.cols > 1}, spec.initial, spec.deviation});
    }
    return tensors;
  }

  bool has_backward() const override { return has_backward_rule; }

  void run_forward(const Block<S>& input, const Block<S>& output,
                   [[maybe_unused]] const TensorBlocks<S>& tensors) const override {
    const ConstMatrixView<S> x = make_const_view(input);
    MatrixView<S> y = make_matrix_view(output, "a layer's outputs are output_size x samples");
    const TensorViews<S, false> views(tensors);
    if constexpr (has_tensors)
      layer_.forward(x, y, views);
    else
      layer_.forward(x, y);
  }

  void run_backward(const Block<S>& input, const Block<S>& grad_output, const Block<S>& grad_input,
                    const TensorBlocks<S>& tensors,
                    const TensorBlocks<S>& gradients) const override {
    [[maybe_unused]] const ConstMatrixView<S> x = make_const_view(input);
    [[maybe_unused]] const ConstMatrixView<S> delta = make_const_view(grad_output);
    [[maybe_unused]] MatrixView<S> result =
        make_matrix_view(grad_input, "an input gradient has the shape of the inputs");
    [[maybe_unused]] const TensorViews<S, false> views(tensors);
    [[maybe_unused]] TensorViews<S, true> gradient_views(gradients);
    if constexpr (has_backward_rule && has_tensors)
      layer_.backward(x, delta, result, views, gradient_views);
    else if constexpr (has_backward_rule)
      layer_.backward(x, delta, result);
  }

  L layer_;
};

}  // namespace detail
}  // namespace ffwd
