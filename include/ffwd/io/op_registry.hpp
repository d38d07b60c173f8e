// Constructs a layer from the name and the settings by which a file identifies its op.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>

#include "ffwd/io/bytes.hpp"
#include "ffwd/ops/op_factory.hpp"

namespace ffwd::detail {

template <class S>
struct LayerRecord {
  std::string kind;
  List<Index> inputs;  // as in LayerSpec
  Index size = 0;      // is read only for a matrix product, a parameter or a broadcast
  List<double> settings{};
  Activation<S> activation = Identity{};
  Index shared_layer = -1;
  std::string label{};  // as in Op::get_label()
  OpPointer<S> op{};    // If it is set, `kind` is not looked up.

  bool has_activation() const {
    return kind == "activation" || kind == "fourier" || kind.starts_with("dense");
  }
};

// Whether format version 2 has layers of this kind.
inline bool is_version_2_kind(std::string_view kind) {
  constexpr std::string_view kinds[] = {"dense",    "fourier", "activation",  "layer-norm",
                                        "rms-norm", "sum",     "concatenate", "affine",
                                        "product",  "select"};
  return std::ranges::contains(kinds, kind);
}

// Files store an Operation as its numeric value, so the values must not change.
static_assert(static_cast<int>(Operation::copy) == 10 &&
              static_cast<int>(Operation::constant) == 20);

// The inverse of ElementwiseOp::get_settings().
template <class S>
OpPointer<S> read_formula(const List<double>& settings) {
  const auto get_integer = [&](Index i, Index low, Index high) {
    if (!(settings[i] >= static_cast<double>(low) && settings[i] <= static_cast<double>(high)) ||
        settings[i] != std::floor(settings[i]))
      throw_error({"setting ", i, " of an elementwise layer is ", settings[i],
                   "; expected an integer from ", low, " to ", high});
    return static_cast<int>(settings[i]);
  };
  if (settings.count() % 4 != 2 || settings.count() > 4 * 100'000)
    throw_error({"an elementwise layer has ", settings.count(),
                 " settings; expected 2, and 4 for each of fewer than 100000 operations"});
  Formula formula;
  const int input_count = get_integer(0, 1, max_layer_count);
  for (int i = 0; i < input_count; ++i) formula.nodes.push_back({Operation::variable, {i, -1, -1}});
  for (Index i = 2; i < settings.count(); i += 4) {
    Formula::Node node{Operation{get_integer(i, 0, static_cast<int>(Operation::constant))}};
    if (node.op == Operation::constant) node.bits = std::bit_cast<std::uint64_t>(settings[i + 1]);
    const int arity = node.op == Operation::select ? 3 : node.op > Operation::copy ? 2 : 1;
    for (int k = 0; k < arity && !node.is_leaf(); ++k)
      node.arguments.data()[k] = get_integer(i + 1 + k, 0, formula.nodes.count() - 1);
    formula.nodes.push_back(node);
  }
  const int result = get_integer(1, 0, formula.nodes.count() - 1);
  return OpFactory<S>::make_elementwise(std::move(formula), input_count, result);
}

// Validates `record.settings`, which may come from a corrupt file.
template <class S>
OpPointer<S> make_op(const LayerRecord<S>& record) {
  if (record.op != nullptr) return record.op;
  using Factory = OpFactory<S>;
  const List<double>& settings = record.settings;
  const auto is_kind = [&](std::string_view kind, Index setting_count = 0) {
    if (record.kind == kind && settings.count() != setting_count)
      throw_error(
          {"a ", kind, " layer has ", settings.count(), " settings; expected ", setting_count});
    return record.kind == kind;
  };
  const auto get_indices = [&] {
    List<Index> indices;
    for (const double value : settings) {
      if (!(std::abs(value) <= max_parameter_count) || value != std::floor(value))
        throw_error({"a ", record.kind, " layer has the setting ", value, "; expected an index"});
      indices.push_back(static_cast<Index>(value));
    }
    return indices;
  };
  if (is_kind("dense") || is_kind("dense-no-bias"))
    return Factory::make_dense(record.size, record.kind == "dense");
  if (is_kind("fourier", 1)) return Factory::make_fourier(record.size, settings[0]);
  if (is_kind("activation")) return Factory::make_activation(record.activation);
  if (is_kind("layer-norm", 1) || is_kind("rms-norm", 1))
    return Factory::make_norm(record.kind == "layer-norm", settings[0]);
  if (is_kind("sum")) return Factory::make_sum();
  if (is_kind("concatenate")) return Factory::make_concatenate();
  if (is_kind("affine")) return Factory::make_affine();
  if (is_kind("product")) return Factory::make_product();
  if (is_kind("select", settings.count())) return Factory::make_select(get_indices());
  if (is_kind("reduce-sum")) return Factory::make_reduce_sum();
  if (is_kind("broadcast")) return Factory::make_broadcast(record.size);
  if (is_kind("parameter")) return Factory::make_parameter(record.label, record.size);
  if (is_kind("dropout", 1)) return Factory::make_dropout(settings[0]);
  if (is_kind("batch-norm", 2)) return Factory::make_batch_norm(settings[0], settings[1]);
  if (is_kind("embedding", 2)) return Factory::make_embedding(get_indices()[0], get_indices()[1]);
  if (is_kind("elementwise", settings.count())) return read_formula<S>(settings);
  throw_error({"it has a '", to_printable(record.kind),
               "' layer, which this version of ffwd does not support"});
}

template <class S>
List<LayerSpec<S>> make_layer_specs(const List<LayerRecord<S>>& records) {
  List<LayerSpec<S>> specs;
  for (const LayerRecord<S>& record : records) {
    LayerSpec<S>& spec =
        specs.emplace_back(LayerSpec<S>{{make_op(record)}, record.inputs, record.shared_layer});
    if (spec.op().get_traits().is_matrix_product)
      spec.ops.push_back(OpFactory<S>::make_activation(record.activation));
    if (!record.has_activation() && !record.activation.template is<Identity>())
      throw_error({"a ", record.kind, " layer has the activation ", record.activation.name(),
                   "; expected identity"});
  }
  return specs;
}

}  // namespace ffwd::detail
