// The interface of an optimizer that takes a whole layer's gradient at once, as Soap does.
#pragma once

#include <span>
#include <vector>

#include "ffwd/core/function_ref.hpp"
#include "ffwd/data/view.hpp"
#include "ffwd/optimizers/update_rule.hpp"

namespace ffwd {

/// The shape of a layer's trained parameters as one matrix. A dense layer's columns are its weights
/// and then its biases. A norm's are its gains and any shifts.
struct LayerShape {
  Index rows;     ///< The number of units.
  Index cols;     ///< The number of parameters of each unit.
  bool is_dense;  ///< Whether it is a dense layer.
};

/// The matrices that an optimizer requests for one layer.
struct LayerMemory {
  /// The shape of one matrix.
  struct Size {
    Index rows;  ///< The number of rows.
    Index cols;  ///< The number of columns.
  };
  std::vector<Size> state{};    ///< Start at zero, and are saved in checkpoints.
  std::vector<Size> scratch{};  ///< Have unspecified values when a step begins.
};

namespace detail {

template <class S>
struct LayerBlocks {
  // c = a b
  using Multiply =
      FunctionRef<void(const Block<S>&, const StridedView<S>&, const StridedView<S>&, Index)>;

  LayerShape shape;
  Index step;
  Isa isa;
  std::span<const Block<S>>
      matrices;  // the gradient, the parameters, the state, and then the scratch
  Index state_count;
  Multiply multiply;
};

}  // namespace detail

/// One layer's gradient, parameters and optimizer state, for the duration of `direct()`.
template <std::floating_point S>
class LayerStep {
 public:
  /// @cond INTERNAL
  explicit LayerStep(const detail::LayerBlocks<S>& blocks) : blocks_(blocks) {}
  /// @endcond

  /// The shape of gradient() and parameters().
  LayerShape shape() const { return blocks_.shape; }
  /// The step number, counted from 1.
  Index step() const { return blocks_.step; }

  /// The optimizer overwrites this with its direction, and −rate times that is added to the
  /// parameters.
  MatrixView<S> gradient() const { return get_view(0); }
  /// The current parameters.
  ConstMatrixView<S> parameters() const { return detail::make_const_view(blocks_.matrices[1]); }

  /// Matrix `i` of LayerMemory::state.
  MatrixView<S> state(Index i) const {
    return get_view(2 + check_index(i, blocks_.state_count, "state"));
  }
  /// Matrix `i` of LayerMemory::scratch.
  MatrixView<S> scratch(Index i) const {
    const Index first = 2 + blocks_.state_count;
    return get_view(first + check_index(i, std::ssize(blocks_.matrices) - first, "scratch"));
  }

  /// c = a b, by ffwd's GEMM. All three are whole matrices of this layer, a and b may be
  /// transposed, and c is neither of them.
  template <class A, class B>
  void multiply(const MatrixView<S>& c, const Eigen::MatrixBase<A>& a,
                const Eigen::MatrixBase<B>& b) const {
    if (a.rows() != c.rows() || b.cols() != c.cols() || a.cols() != b.rows())
      detail::throw_error({"an optimizer cannot multiply ", a.rows(), " x ", a.cols(), " by ",
                           b.rows(), " x ", b.cols(), " into ", c.rows(), " x ", c.cols()});
    if (c.data() == a.derived().data() || c.data() == b.derived().data())
      detail::throw_error({"an optimizer's product cannot overwrite one of its factors"});
    // The kernels see the transposes, so the factors are swapped.
    blocks_.multiply(to_block(c), get_transposed_view(b.derived()),
                     get_transposed_view(a.derived()), a.cols());
  }

  /// Writes the direction that an elementwise optimizer would take from `gradient`. Its values for
  /// each weight are state(0), state(1) and so on, which must have the gradient's size.
  template <ElementwiseOptimizer O>
  void follow(const O& optimizer, const MatrixView<S>& gradient, MatrixView<S> direction) const {
    bool is_valid = direction.rows() == gradient.rows() && direction.cols() == gradient.cols() &&
                    direction.data() != gradient.data();
    for (int i = 0; i < O::states; ++i)
      is_valid &= state(i).rows() == gradient.rows() && state(i).cols() == gradient.cols();
    if (!is_valid)
      detail::throw_error({"follow(): direction and the first ", O::states,
                           " state matrices must be ", gradient.rows(), " x ", gradient.cols(),
                           ", as gradient is, and direction must be another matrix"});
    const auto rule = detail::get_update_rule(optimizer, step());
    direction.setZero();  // At a rate of −1, weights of zero move to the direction itself.
    const bool are_finite = detail::find_kernel_selector<detail::OptimizerTable<S>, O>()(
        blocks_.isa)(
        &rule, {to_block(gradient), to_block(direction), O::states > 0 ? state(0).data() : nullptr,
                O::states > 1 ? state(1).data() - state(0).data() : 0, -1});
    if (!are_finite) direction.setConstant(static_cast<S>(detail::make_nan()));
  }

 private:
  static Index check_index(Index i, Index count, const char* kind) {
    if (i < 0 || i >= count)
      detail::throw_error({"an optimizer asks for ", kind, " ", i, "; expected an index below ",
                           count, ", the number that its memory() lists"});
    return i;
  }

  MatrixView<S> get_view(Index i) const {
    return detail::make_matrix_view(
        blocks_.matrices[static_cast<std::size_t>(i)],
        "an optimizer's matrices have the sizes that its memory() gave");
  }

  // The kernels need the padding that only the layer's own matrices have.
  template <class M>
  const detail::Block<S>& to_block(const M& matrix) const {
    for (const detail::Block<S>& block : blocks_.matrices) {
      if (block.data == matrix.data() && block.rows * block.cols == matrix.size()) return block;
    }
    detail::throw_error(
        {"an optimizer may pass only whole matrices of its LayerStep to the kernels"});
  }

  template <class M>
  detail::StridedView<S> get_transposed_view(const M& matrix) const {
    return {to_block(matrix).data, matrix.colStride(), matrix.rowStride()};
  }

  const detail::LayerBlocks<S>& blocks_;
};

/// An optimizer with `LayerMemory memory(LayerShape) const` and `void direct(const LayerStep<S>&)
/// const`.
template <class O, class S = double>
concept LayerOptimizer =
    HasRate<O> && requires(const O optimizer, LayerShape shape, const LayerStep<S>& layer) {
      { optimizer.memory(shape) } -> std::convertible_to<LayerMemory>;
      optimizer.direct(layer);
    };

}  // namespace ffwd
