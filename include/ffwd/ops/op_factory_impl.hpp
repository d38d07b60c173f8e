#pragma once

#include "ffwd/ops/activation_op.hpp"
#include "ffwd/ops/affine_op.hpp"
#include "ffwd/ops/batch_norm_op.hpp"
#include "ffwd/ops/concatenate_op.hpp"
#include "ffwd/ops/dense/dense_op.hpp"
#include "ffwd/ops/dropout_op.hpp"
#include "ffwd/ops/elementwise_op.hpp"
#include "ffwd/ops/embedding_op.hpp"
#include "ffwd/ops/fourier_op.hpp"
#include "ffwd/ops/norm_op.hpp"
#include "ffwd/ops/op_factory.hpp"
#include "ffwd/ops/parameter_op.hpp"
#include "ffwd/ops/reduction_ops.hpp"
#include "ffwd/ops/select_op.hpp"
#include "ffwd/ops/sum_op.hpp"

namespace ffwd::detail {

// Unlike std::make_shared, this instantiates one control block for all ops.
template <class S>
FFWD_COLD OpPointer<S> make_op_pointer(const Op<S>* op) {
  return OpPointer<S>(op);
}

template <class S>
OpPointer<S> OpFactory<S>::make_dense(Index size, bool has_bias) {
  return make_op_pointer<S>(new DenseOp<S>(size, has_bias));
}

template <class S>
OpPointer<S> OpFactory<S>::make_fourier(Index size, double standard_deviation) {
  return make_op_pointer<S>(new FourierOp<S>(size, standard_deviation));
}

template <class S>
OpPointer<S> OpFactory<S>::make_activation(const Activation<S>& activation) {
  return make_op_pointer<S>(new ActivationOp<S>(activation));
}

template <class S>
OpPointer<S> OpFactory<S>::make_norm(bool is_centered, double epsilon) {
  return make_op_pointer<S>(new NormOp<S>(is_centered, epsilon));
}

template <class S>
OpPointer<S> OpFactory<S>::make_sum() {
  return make_op_pointer<S>(new SumOp<S>);
}

template <class S>
OpPointer<S> OpFactory<S>::make_concatenate() {
  return make_op_pointer<S>(new ConcatenateOp<S>);
}

template <class S>
OpPointer<S> OpFactory<S>::make_select(List<Index> indices) {
  return make_op_pointer<S>(new SelectOp<S>(std::move(indices)));
}

template <class S>
OpPointer<S> OpFactory<S>::make_affine() {
  return make_op_pointer<S>(new AffineOp<S>);
}

template <class S>
OpPointer<S> OpFactory<S>::make_product() {
  return make_op_pointer<S>(new ProductOp<S>);
}

template <class S>
OpPointer<S> OpFactory<S>::make_reduce_sum() {
  return make_op_pointer<S>(new ReduceSumOp<S>);
}

template <class S>
OpPointer<S> OpFactory<S>::make_broadcast(Index size) {
  return make_op_pointer<S>(new BroadcastOp<S>(size));
}

template <class S>
OpPointer<S> OpFactory<S>::make_parameter(std::string_view name, Index size, double initial_value) {
  return make_op_pointer<S>(new ParameterOp<S>(name, size, initial_value));
}

template <class S>
OpPointer<S> OpFactory<S>::make_embedding(Index row_count, Index size) {
  return make_op_pointer<S>(new EmbeddingOp<S>(row_count, size));
}

template <class S>
OpPointer<S> OpFactory<S>::make_batch_norm(double epsilon, double momentum) {
  return make_op_pointer<S>(new BatchNormOp<S>(epsilon, momentum));
}

template <class S>
OpPointer<S> OpFactory<S>::make_elementwise(Formula formula, Index input_count, int result) {
  return make_op_pointer<S>(new ElementwiseOp<S>(std::move(formula), input_count, result));
}

template <class S>
OpPointer<S> OpFactory<S>::make_dropout(double probability, const Activation<S>* after) {
  const bool is_alpha = after != nullptr && after->template is<Selu>();
  return make_op_pointer<S>(
      new DropoutOp<S>(is_alpha ? DropoutParams::make_alpha(probability, after->range().low)
                                : DropoutParams{probability}));
}

}  // namespace ffwd::detail
