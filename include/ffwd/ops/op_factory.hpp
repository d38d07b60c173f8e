// Constructs the built-in ops. A header-only program compiles only the ops whose functions it
// calls.
#pragma once

#include "ffwd/graph/graph.hpp"
#include "ffwd/ops/activations/activation.hpp"

namespace ffwd::detail {

template <class S>
struct OpFactory {
  static OpPointer<S> make_dense(Index size, bool has_bias = true);
  static OpPointer<S> make_fourier(Index size, double standard_deviation);
  static OpPointer<S> make_activation(const Activation<S>& activation);
  static OpPointer<S> make_norm(bool is_centered, double epsilon);
  static OpPointer<S> make_sum();
  static OpPointer<S> make_concatenate();
  static OpPointer<S> make_select(List<Index> indices);
  static OpPointer<S> make_affine();
  static OpPointer<S> make_product();
  static OpPointer<S> make_reduce_sum();
  static OpPointer<S> make_broadcast(Index size);  // of a value of size 1
  static OpPointer<S> make_parameter(std::string_view name, Index size, double initial_value = 0);
  static OpPointer<S> make_embedding(Index row_count, Index size);
  static OpPointer<S> make_batch_norm(double epsilon, double momentum);

  // The first `input_count` nodes of `formula` are its variables. The inputs have one size.
  static OpPointer<S> make_elementwise(Formula formula, Index input_count, int result);

  // After a Selu it is alpha dropout, since plain dropout would undo Selu's normalization.
  static OpPointer<S> make_dropout(double probability, const Activation<S>* after = nullptr);
};

// `input` is as in LayerSpec.
template <class S>
FFWD_COLD LayerSpec<S> make_dense_layer(Index input, Index size, const Activation<S>& activation,
                                        bool has_bias = true) {
  return {{OpFactory<S>::make_dense(size, has_bias), OpFactory<S>::make_activation(activation)},
          {input}};
}

// The activation of a layer, or null if it has none.
template <class S>
const Activation<S>* find_activation(const LayerSpec<S>& layer) {
  return layer.ops[layer.op().get_traits().is_matrix_product ? 1 : 0]->get_activation();
}

// The last layer must have an activation, so a list that ends without one gets an Identity.
template <class S>
void end_in_activation(List<LayerSpec<S>>& specs) {
  if (!specs.empty() && find_activation(specs.back()) == nullptr)
    specs.push_back({{OpFactory<S>::make_activation(Identity{})}, {specs.count()}});
}

// The first of `specs` that is a use of the same Shared layer as `spec`, or -1.
template <class S>
Index find_shared_layer(const List<LayerSpec<S>>& specs, const LayerSpec<S>& spec) {
  for (Index i = 0; spec.sharing_key != nullptr && i < specs.count(); ++i) {
    if (specs[i].sharing_key == spec.sharing_key) return i;
  }
  return -1;
}

template <class S>
FFWD_COLD List<LayerSpec<S>> link_shared_layers(List<LayerSpec<S>> specs) {
  for (Index i = 0; i < specs.count(); ++i) {
    if (const Index first = find_shared_layer(specs, specs[i]); first < i)
      specs[i].shared_layer = first;
  }
  return specs;
}

// Merges each activation into any linear dense layer that it alone reads, and ends in an
// activation.
template <class S>
FFWD_COLD List<LayerSpec<S>> merge_activations(List<LayerSpec<S>> specs) {
  List<Index> use_counts(specs.size() + 1);
  for (const LayerSpec<S>& spec : specs) {
    for (const Index input : spec.inputs) ++use_counts[input];
  }
  List<LayerSpec<S>> merged;
  List<Index> new_indices{0};
  for (LayerSpec<S>& spec : specs) {
    const bool is_sole_consumer =
        spec.op().get_activation() != nullptr && use_counts[spec.inputs[0]] == 1;
    for (Index& input : spec.inputs) input = new_indices[input];
    if (spec.shared_layer >= 0) spec.shared_layer = new_indices[spec.shared_layer + 1] - 1;
    LayerSpec<S>* const producer =
        is_sole_consumer && spec.inputs[0] > 0 ? &merged[spec.inputs[0] - 1] : nullptr;
    if (producer != nullptr && producer->op().get_traits().is_dense &&
        find_activation(*producer)->template is<Identity>()) {
      producer->ops[1] = spec.ops[0];
      new_indices.push_back(spec.inputs[0]);
    } else {
      merged.push_back(std::move(spec));
      new_indices.push_back(merged.count());
    }
  }
  end_in_activation(merged);
  return merged;
}

}  // namespace ffwd::detail

#if !defined(FFWD_COMPILED)
#include "ffwd/ops/op_factory_impl.hpp"
#endif
