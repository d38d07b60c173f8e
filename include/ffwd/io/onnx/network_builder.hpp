// Builds a network from IR nodes, folding each affine node into an adjacent layer where possible.
// No other part of the importer depends on the network's internals.
#pragma once

#include <limits>
#include <optional>

#include "ffwd/io/built_ins.hpp"
#include "ffwd/io/onnx/ir.hpp"
#include "ffwd/io/op_registry.hpp"
#include "ffwd/network/scaling.hpp"

namespace ffwd::detail::onnx {

enum class ScalingSide { inputs, targets };

// The input or target scaling that is equivalent to `affine`. Returns nullopt if `affine` is the
// identity, or if it or its inverse overflows in S.
template <class S>
std::optional<Scaling<S>> to_scaling(const Affine& affine, ScalingSide side) {
  if (affine.is_identity()) return std::nullopt;
  constexpr double min_value = (std::numeric_limits<S>::min)();
  constexpr double max_value = (std::numeric_limits<S>::max)();
  Scaling<S> scaling{Vector<S>(affine.units.count()), Vector<S>(affine.units.count())};
  for (Index i = 0; i < affine.units.count(); ++i) {
    const auto [center, divisor, factor, offset] = affine.units[i];
    const double deviation = side == ScalingSide::inputs ? divisor / factor : factor / divisor;
    const double mean =
        side == ScalingSide::inputs ? center - offset * deviation : offset - center * deviation;
    if (!is_finite(deviation) || !is_finite(mean) || std::abs(deviation) < min_value ||
        std::abs(deviation) > 1 / min_value || std::abs(mean) > max_value) {
      return std::nullopt;
    }
    scaling.mean[i] = static_cast<S>(mean);
    scaling.deviation[i] = static_cast<S>(deviation);
  }
  return scaling;
}

template <class S>
class NetworkBuilder {
 public:
  // An affine node at either end becomes the network's scaling if possible. Folded into the
  // weights, a large mean would lose precision, and a large deviation would make further training
  // diverge.
  static Network<S> build_network(const List<IrNode>& ir_nodes, Index output_index,
                                  Index max_weight_count) {
    NetworkBuilder builder(ir_nodes, output_index);
    for (const LayerSource& layer : builder.layers_) {
      const std::optional<Linear> matrix = layer.linear ? layer.linear : layer.table;
      if (matrix && (max_weight_count -= matrix->inputs * matrix->outputs) < 0)
        throw_error(
            {"its layers have more weights than the limit of 2^24 plus 8 per byte of the file"});
    }
    Model<S> model(ir_nodes[0].width, make_layer_specs(builder.records_));
    for (const LayerInfo<S>& layer : model.layers())
      fill_layer(builder.layers_[layer.index], layer, model);
    check_finite_weights(model);
    Network<S> net = Access::network(std::move(model));
    set_scaling(net, builder.input_scaling_, builder.target_scaling_);
    return net;
  }

 private:
  // The data from which a layer's tensors are computed.
  struct LayerSource {
    Affine output_map;
    Affine input_map{0};
    std::optional<Linear> linear{};
    bool is_norm = false;
    std::optional<Linear> table{};  // of an embedding
    List<double> parameter_values{};
  };

  // The result of an IR node: a value of the network, and an affine map that is not yet applied.
  struct PendingValue {
    Index value = 0;
    Affine pending{0};
    bool is_exclusive = false;  // whether the value has no other use, so its layer may change
  };

  NetworkBuilder(const List<IrNode>& ir_nodes, Index output_index) {
    List<Index> use_counts(ir_nodes.size());
    use_counts[output_index] = 1;
    for (Index i = output_index; i > 0; --i) {
      for (const Index input : ir_nodes[i].inputs) use_counts[input] += use_counts[i] > 0 ? 1 : 0;
    }
    List<PendingValue> results(ir_nodes.size());
    results[0] = {0, Affine(ir_nodes[0].width), true};
    for (Index i = 0; i <= output_index; ++i) {
      if (use_counts[i] == 0) continue;
      if (i > 0) results[i] = lower_node(ir_nodes[i], results);
      if (use_counts[i] > 1) results[i] = {flush(results[i]), Affine(ir_nodes[i].width)};
    }
    if (!has_dense_ && !has_table_)
      throw_error({"it has no Gemm or MatMul; expected at least one dense layer or embedding"});
    finish_outputs(results[output_index]);
    for (Index i = 0; i < layers_.count(); ++i) {
      const LayerSource& layer = layers_[i];
      if (layer.linear && !layer.input_map.has_shift() && !layer.output_map.has_shift())
        records_[i].kind = "dense-no-bias";
    }
  }

  PendingValue lower_node(const IrNode& ir_node, const List<PendingValue>& results) {
    const auto make_result = [&](bool is_exclusive = false) {
      return PendingValue{records_.count(), Affine(ir_node.width), is_exclusive};
    };
    if (const auto* parameter = ir_node.get_if<FreeParameter>()) {
      add_layer("parameter", {}, {.output_map = Affine(0), .parameter_values = parameter->values});
      records_.back().size = ir_node.width;
      records_.back().label = str_cat({"parameter", parameter_count_++});
      return make_result();
    }
    PendingValue x = results[ir_node.inputs[0]];
    if (const auto* affine = ir_node.get_if<Affine>()) return rescale(std::move(x), *affine);
    if (const auto* linear = ir_node.get_if<Linear>()) {
      add_dense(std::move(x), *linear);
      return make_result(true);
    }
    if (const auto* norm = ir_node.get_if<Norm>()) {
      // A norm's epsilon must be positive. The smallest one changes only the result of 0 / 0.
      const double epsilon = norm->epsilon == 0 ? (std::numeric_limits<S>::min)() : norm->epsilon;
      add_layer(norm->is_centered ? "layer-norm" : "rms-norm", {flush(x)},
                {.output_map = Affine(ir_node.width), .is_norm = true}, {epsilon});
      return make_result(true);
    }
    if (const auto* activation = ir_node.get_if<NamedActivation>()) {
      const bool can_fuse = is_exclusive_dense(x);
      Index value = flush(x, can_fuse);
      if (!can_fuse) value = add_layer("activation", {value});
      records_[value - 1].activation =
          find_built_in_activation<S>(activation->name, activation->parameters).value();
      return {value, Affine(ir_node.width)};
    }
    if (ir_node.get_if<BinarySoftmax>() != nullptr) {
      if (!is_exclusive_dense(x)) x = {add_dense(x, {nullptr, false, 1, 1}), Affine(1), true};
      LayerRecord<S>& record = records_[flush(x, true) - 1];
      record.size = 2;
      record.activation = Softmax{};
      return {x.value, Affine(2)};
    }
    List<Index> inputs;
    for (const Index input : ir_node.inputs) inputs.push_back(flush(results[input]));
    if (const auto* select = ir_node.get_if<Select>()) {
      add_layer("select", inputs, {Affine(0)}, {select->units.begin(), select->units.end()});
    } else if (const auto* layer = ir_node.get_if<ElementwiseFormula>()) {
      add_layer("elementwise", inputs);
      records_.back().op =
          OpFactory<S>::make_elementwise(layer->formula, inputs.count(), layer->result);
    } else if (ir_node.get_if<ReduceSum>() != nullptr) {
      add_layer("reduce-sum", inputs);
    } else if (const auto* lookup = ir_node.get_if<TableLookup>()) {
      has_table_ = true;
      add_layer(
          "embedding", inputs, {.output_map = Affine(0), .table = lookup->table},
          {static_cast<double>(lookup->table.inputs), static_cast<double>(lookup->table.outputs)});
    } else {
      const MergeOp merge_op = *ir_node.get_if<MergeOp>();
      add_layer(merge_op == MergeOp::sum       ? "sum"
                : merge_op == MergeOp::product ? "product"
                                               : "concatenate",
                inputs);
    }
    return make_result();
  }

  // A dense layer absorbs the following affine nodes up to the first Mul or Div. For a norm, the
  // first Mul or Div is its gain.
  PendingValue rescale(PendingValue x, const Affine& affine) {
    if (x.is_exclusive && x.value > 0) {
      LayerSource& layer = layers_[x.value - 1];
      const bool is_gain = layer.is_norm && !layer.output_map.is_multiplicative;
      if (!x.pending.is_multiplicative && (is_gain || !affine.is_multiplicative) &&
          can_absorb(x.value, affine)) {
        layer.output_map.compose(affine);
        return x;
      }
      x.is_exclusive = can_absorb(x.value, affine);
    }
    x.pending.compose(affine);
    return x;
  }

  bool is_exclusive_dense(const PendingValue& x) const {
    return x.is_exclusive && x.value > 0 && layers_[x.value - 1].linear.has_value();
  }

  // An RMS norm has no shift.
  bool can_absorb(Index value, const Affine& affine) const {
    return records_[value - 1].kind != "rms-norm" ||
           std::ranges::count(affine.units, 0.0, &Rescaling::shift) == affine.units.count();
  }

  // Applies the pending map of `x`, and returns the resulting value. A Mul or Div becomes a
  // separate layer unless `must_fold` is true, so that the preceding dense layer keeps its scale
  // for further training.
  Index flush(PendingValue x, bool must_fold = false) {
    extract_input_scaling(x);
    if (x.pending.is_identity()) return x.value;
    if (!x.is_exclusive || (x.pending.is_multiplicative && !must_fold))
      return add_layer("affine", {x.value}, {x.pending});
    layers_[x.value - 1].output_map.compose(x.pending);
    return x.value;
  }

  // The input scaling applies to every use of the inputs, so it must precede any branch.
  void extract_input_scaling(PendingValue& x) {
    if (x.value != 0 || !x.is_exclusive) return;
    x.is_exclusive = false;
    input_scaling_ = to_scaling<S>(x.pending, ScalingSide::inputs);
    if (input_scaling_) x.pending = Affine(x.pending.units.count());
  }

  Index add_dense(PendingValue x, const Linear& linear) {
    extract_input_scaling(x);
    if (x.is_exclusive || (!has_dense_ && x.value > 0)) x = {flush(x, true), Affine(linear.inputs)};
    has_dense_ = true;
    return add_layer("dense", {x.value}, {Affine(linear.outputs), x.pending, linear});
  }

  // Returns the index of the layer's output value.
  Index add_layer(const char* kind, List<Index> inputs, LayerSource source = {Affine(0)},
                  List<double> settings = {}) {
    records_.push_back(
        {kind, std::move(inputs), source.output_map.units.count(), std::move(settings)});
    layers_.push_back(std::move(source));
    return records_.count();
  }

  void finish_outputs(const PendingValue& output) {
    target_scaling_ = to_scaling<S>(output.pending, ScalingSide::targets);
    if (!target_scaling_) flush(output, true);
    // A target scaling cannot directly follow a bounded activation.
    const Activation<S>& activation = records_.back().activation;
    const bool is_bounded = activation.range().is_bounded();
    if (!records_.back().has_activation() || (target_scaling_ && is_bounded))
      add_layer("activation", {records_.count()});
  }

  static void fill_layer(const LayerSource& source, const LayerInfo<S>& layer,
                         const Model<S>& model) {
    if (source.linear) {
      const Index first_column = layer.size - source.linear->outputs;  // 1 for a BinarySoftmax
      const Block<S> weights = model.get_tensor(layer, 0);
      const bool has_bias = model.graph->get_first_node(layer).parameters.count() > 1;
      return fill_dense(source,
                        weights.slice(0, first_column, weights.rows, source.linear->outputs),
                        has_bias ? model.get_tensor(layer, 1).data + first_column : nullptr);
    }
    if (source.table)
      return source.table->weights->read(model.get_tensor(layer, 0), source.table->transposed);
    for (Index i = 0; i < source.parameter_values.count(); ++i)
      model.get_tensor(layer, 0).data[i] = static_cast<S>(source.parameter_values[i]);
    for (Index i = 0; i < source.output_map.units.count(); ++i) {
      const Rescaling& unit = source.output_map.units[i];
      const std::array norm_values{unit.scale(), unit.shift(), 0.0};
      const std::array affine_values{unit.center, unit.scale(), unit.offset};
      for (Index t = 0; t < model.graph->get_first_node(layer).parameters.count(); ++t)
        model.get_tensor(layer, t).data[i] =
            static_cast<S>((source.is_norm ? norm_values : affine_values).data()[t]);
    }
  }

  // W' = A W B and b' = A W t + s, where the input map is B x + t and the output map is A y + s.
  static void fill_dense(const LayerSource& layer, const Block<S>& weights, S* biases) {
    if (layer.linear->weights != nullptr)
      layer.linear->weights->read(weights, layer.linear->transposed);
    List<double> sums(static_cast<std::size_t>(weights.cols));
    List<double> scales(sums.size());
    std::ranges::transform(layer.output_map.units, scales.begin(), &Rescaling::scale);
    const bool is_unscaled =
        layer.input_map.is_identity() && std::ranges::count(scales, 1.0) == weights.cols;
    for (Index row = 0; row < weights.rows; ++row) {
      if (layer.linear->weights == nullptr) weights.row(row)[row] = 1;
      const double scale = layer.input_map.units[row].scale();
      const double shift = layer.input_map.units[row].shift();
      for (Index col = 0; !is_unscaled && col < weights.cols; ++col) {
        const auto weight = static_cast<double>(weights.row(row)[col]);
        sums[col] += weight * shift;
        weights.row(row)[col] = static_cast<S>(weight * scale * scales[col]);
      }
    }
    for (Index col = 0; biases != nullptr && col < weights.cols; ++col)
      biases[col] = static_cast<S>(sums[col] * scales[col] + layer.output_map.units[col].shift());
  }

  List<LayerRecord<S>> records_;
  List<LayerSource> layers_;
  std::optional<Scaling<S>> input_scaling_;
  std::optional<Scaling<S>> target_scaling_;
  bool has_dense_ = false;
  bool has_table_ = false;
  Index parameter_count_ = 0;
};

}  // namespace ffwd::detail::onnx
