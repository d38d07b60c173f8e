// Writes a network as a function in C99. c_syntax.hpp explains @, $ and ~.
#pragma once

#include <limits>
#include <string>

#include "ffwd/io/c/c_constants.hpp"
#include "ffwd/io/c/c_function_body.hpp"
#include "ffwd/io/c/c_quantized_products.hpp"
#include "ffwd/io/c/c_value.hpp"
#include "ffwd/io/export.hpp"

namespace ffwd::detail {

// A writer for export_network(). The Jacobian is computed in forward mode: the network runs once
// for each input k, and each value has a tangent, its derivative with respect to that input.
template <class S>
class CWriter {
 public:
  using Value = CValue;

  CWriter(const Model<S>& model, CConstants<S>& constants, CWeights format, bool has_tangents)
      : model_(model), constants_(constants), format_(format), has_tangents_(has_tangents) {}

  // The statements of <name>_predict(), or with tangents of <name>_jacobian().
  std::string write_statements() {
    const Value x{body_.add_array_operand("input"),
                  has_tangents_ ? body_.add_operand({unit_vector}) : 0, model_.inputs()};
    body_.retain_symbols();
    Value y = export_network(*this, model_, x);
    if (!can_overwrite_output_) y = store(y);
    if (has_tangents_) {
      body_.append_loop(y.size, {{"jacobian[i * @_INPUTS + k] = %", y.tangent}});
      body_.append("if (k + 1 < @_INPUTS) continue;\n");
    }
    if (body_.find_array(y.primal) != "output")
      body_.append_loop(y.size, {{"output[i] = %", y.primal}});
    std::string text = body_.format_statements();
    if (const Index count = quantized_products_.byte_count(); count > 0)
      text.insert(0, str_cat({"int8_t bytes[", count, "];\n"}));
    return has_tangents_ ? format_c_loop("k", model_.inputs(), text) : text;
  }

  Index get_stack_bytes() const {
    return body_.get_stack_scalar_count() * Index{sizeof(S)} + quantized_products_.byte_count();
  }

  static Index get_size(const Value& x) { return x.size; }
  static Value add_number(double value) { return {value}; }

  Value add_vector(const std::string& label, const S* values, Index size) {
    return {body_.add_array_operand(constants_.define_scalars(label, {{values, 0}, 1, size})), 0,
            size};
  }

  Value add_tensor(const ParameterInfo& tensor) {
    return {body_.add_array_operand(define_tensor(tensor)), 0, tensor.cols};
  }

  Value apply(Operation operation, List<Value> arguments) {
    Index size = 1;
    for (const Value& x : arguments) size = max_index(size, x.size);
    for (Value& x : arguments) x = x.size < size ? load_first(x) : x;
    arguments.resize(3);
    Value y{Symbol::make_operation(operation, arguments[0].primal, arguments[1].primal,
                                   arguments[2].primal),
            0, size};
    if (has_tangents_) y.tangent = compute_tangent(operation, arguments);
    return y;
  }

  Value sum(const Value& x) {
    return {body_.accumulate(x.primal, x.size), body_.accumulate(x.tangent, x.size)};
  }

  // As in ops/norm.inc: subtracting the first element preserves the digits of a nearly constant
  // vector, and dividing by the largest magnitude keeps the squares finite.
  Value normalize(Value x, bool is_centered, double epsilon) {
    using enum Operation;
    const Value count = add_number(static_cast<double>(x.size));
    if (is_centered) {
      x = apply(subtract, {x, load_first(x)});
      x = apply(subtract, {x, apply(divide, {sum(x), count})});
    }
    const Value scale = load_first({1 / body_.reduce_max(ffwd::abs(x.primal), x.size, 1)});
    x = apply(multiply, {x, scale});
    const Value variance = apply(divide, {sum(apply(multiply, {x, x})), count});
    const Value scaled_epsilon{epsilon * scale.primal * scale.primal};
    return apply(divide, {x, apply(sqrt, {apply(add, {variance, scaled_epsilon})})});
  }

  // Fourier features are never quantized, since sine amplifies the relative error of a large angle.
  Value multiply_by_weights(const Value& x, const ParameterInfo& matrix,
                            const ParameterInfo* bias) {
    if (format_ == CWeights::Full || !matrix.is_trained()) return multiply_full(x, matrix, bias);
    const Value z = quantized_products_.multiply(make_addressable(x), get_label(matrix),
                                                 model_.parameters[matrix]);
    return bias == nullptr ? z : apply(Operation::add, {z, add_tensor(*bias)});
  }

  Value gather_rows(const Value& indices, const ParameterInfo& table) {
    const std::string index =
        body_.get_element(make_addressable({indices.primal, 0, indices.size}).primal, "j");
    const std::string name = define_tensor(table);
    const std::string array = allocate_array(indices.size * table.cols, false);
    body_.append(format_c_loop(
        "j", indices.size,
        str_cat({"const $ index = ", index, ";\nconst long row = index >= 0 && index < ",
                 format_c_number<S>(static_cast<double>(table.rows)), " ? (long)index : 0;\n",
                 format_c_loop("i", table.cols,
                               str_cat({array, "[j * ", table.cols, " + i] = ($)row == index ? ",
                                        name, "[row * ", table.cols, " + i] : ($)NAN;\n"}))})));
    return {body_.add_array_operand(array), 0, indices.size * table.cols};
  }

  Value concatenate(const List<Value>& parts) {
    Index size = 0;
    for (const Value& part : parts) size += part.size;
    const std::string array = allocate_array(size, has_tangents_);
    for (Index offset = 0; const Value& part : parts) {
      assign(array, str_cat({offset, " + i"}), part, has_tangents_);
      offset += part.size;
    }
    return load_array(array, size, has_tangents_);
  }

  Value select(const Value& x, const List<Index>& indices) {
    const Value source = make_addressable(x);
    const auto has_stride = [&](Index stride) {
      return std::ranges::adjacent_find(
                 indices, [&](Index a, Index b) { return b != a + stride; }) == indices.end();
    };
    const std::string index =
        has_stride(0) ? str_cat({indices[0]})
        : has_stride(1)
            ? str_cat({"(", indices[0], " + #)"})
            : constants_.define_indices(str_cat({"indices", index_array_count_++}), indices) +
                  "[#]";
    const auto gather = [&](const Symbol& symbol) {
      return symbol.is_constant() ? symbol : body_.add_operand({body_.get_element(symbol, index)});
    };
    return materialize({gather(source.primal), gather(source.tangent), indices.count()});
  }

  Value activate(const Value& z, const Activation<S>& activation) {
    Value a = z;
    visit_for_export(activation, "C", [&]<class F>(const F& f) {
      if constexpr (VectorActivation<F>) {
        a = apply_softmax(store(z), std::same_as<F, LogSoftmax>);
      } else {
        a.primal = f.value(z.primal);
        if (has_tangents_) a.tangent = z.tangent * f.derivative(z.primal, a.primal);
      }
    });
    return a;
  }

  // The last layer computes in `output`, unless it reads `input`, which may be the same memory.
  void begin_layer(Index layer_index, Index array_index) {
    const Graph<S>& graph = *model_.graph;
    can_overwrite_output_ = !has_tangents_ && layer_index + 1 == graph.layers().count() &&
                            graph.get_last_consumer(0).layer < layer_index;
    layer_array_ = str_cat({"a", array_index});
    allocation_count_ = 0;
  }

  // Assigns x to the layer's array, which x may read at the same index. Invalidates all values that
  // were not stored.
  Value store(const Value& x) {
    const std::string array = get_layer_array(x.size);
    const bool has_tangent = !x.tangent.is(0);
    const bool is_stored = body_.find_array(x.primal) == array &&
                           (!has_tangent || body_.find_array(x.tangent) == "d" + array);
    if (!is_stored) {
      declare_array(array, x.size, has_tangent);
      assign(array, "i", x, has_tangent);
    }
    body_.discard_symbols();
    const Value stored = load_array(array, x.size, has_tangent);
    body_.retain_symbols();
    return stored;
  }

 private:
  static constexpr const char* unit_vector = "($)(# == k)";  // the tangent of the input

  // "layer3_weight" for "6.weight". The name of a free parameter is already an identifier.
  static std::string get_label(const ParameterInfo& tensor) {
    return str_cat({"layer", tensor.layer, "_", tensor.name.substr(tensor.name.find('.') + 1)});
  }

  std::string define_tensor(const ParameterInfo& tensor) {
    return constants_.define_scalars(get_label(tensor), model_.parameters[tensor]);
  }

  void declare_array(const std::string& array, Index size, bool has_tangent) {
    body_.declare_array(array, size);
    if (has_tangent) body_.declare_array("d" + array, size);
  }

  std::string get_layer_array(Index size) const {
    return can_overwrite_output_ && size == model_.outputs() ? "output" : layer_array_;
  }

  // An array that holds no live value. The first in a layer is the layer's own.
  std::string allocate_array(Index size, bool has_tangent) {
    std::string array =
        allocation_count_ == 0 ? get_layer_array(size) : str_cat({"b", allocation_count_});
    ++allocation_count_;
    declare_array(array, size, has_tangent);
    return array;
  }

  Value load_array(const std::string& array, Index size, bool has_tangent) {
    return {body_.add_array_operand(array), has_tangent ? body_.add_array_operand("d" + array) : 0,
            size};
  }

  void assign(const std::string& array, const std::string& index, const Value& x,
              bool has_tangent) {
    const std::string target = str_cat({array, "[", index, "] = %"});
    if (!has_tangent) return body_.append_loop(x.size, {{target, x.primal}});
    body_.append_loop(x.size, {{target, x.primal}, {"d" + target, x.tangent}});
  }

  Value materialize(const Value& x) {
    const bool has_tangent = !x.tangent.is(0);
    const std::string array = allocate_array(x.size, has_tangent);
    assign(array, "i", x, has_tangent);
    return load_array(array, x.size, has_tangent);
  }

  Value make_addressable(const Value& x) {
    return body_.is_addressable(x.primal) && body_.is_addressable(x.tangent) ? x : materialize(x);
  }

  Value load_first(const Value& x) {
    return {body_.load_first(x.primal), body_.load_first(x.tangent)};
  }

  Value apply_softmax(const Value& z, bool is_logarithm) {
    using enum Operation;
    const Value shifted = apply(
        subtract, {z, {body_.reduce_max(z.primal, z.size, std::numeric_limits<S>::lowest())}});
    if (is_logarithm) return apply(subtract, {shifted, apply(log, {sum(apply(exp, {shifted}))})});
    const Value exponentials = store(apply(exp, {shifted}));
    return apply(divide, {exponentials, sum(exponentials)});
  }

  Value multiply_full(Value x, const ParameterInfo& matrix, const ParameterInfo* bias) {
    const std::string name = define_tensor(matrix);
    const bool is_unit_tangent =
        body_.is_addressable(x.tangent) && body_.get_element(x.tangent, "#") == unit_vector;
    if (is_unit_tangent) x.tangent = 0;
    const bool has_tangent = !x.tangent.is(0);
    if (body_.find_array(x.primal).empty() || (has_tangent && body_.find_array(x.tangent).empty()))
      x = materialize(x);
    const std::string array = allocate_array(matrix.cols, has_tangent);
    const auto append_product = [&](const Symbol& factor, const std::string& addend,
                                    const std::string& destination) {
      body_.append(str_cat({"@_multiply(", name, ", ", addend, ", ", body_.find_array(factor), ", ",
                            destination, ", ", x.size, ", ", matrix.cols, ");\n"}));
      body_.mark_read(factor);
    };
    append_product(x.primal, bias == nullptr ? "0" : define_tensor(*bias), array);
    if (has_tangent) append_product(x.tangent, "0", "d" + array);
    Value z = load_array(array, matrix.cols, has_tangent);
    if (is_unit_tangent) z.tangent = body_.add_operand({str_cat({name, "[k * ", z.size, " + #]"})});
    return z;
  }

  const Model<S>& model_;
  CConstants<S>& constants_;
  const CWeights format_;
  const bool has_tangents_;
  CFunctionBody<S> body_;
  CQuantizedProducts<S> quantized_products_{body_, constants_, format_};
  std::string layer_array_;
  Index allocation_count_ = 0;  // in the current layer
  bool can_overwrite_output_ = false;
  Index index_array_count_ = 0;
};

}  // namespace ffwd::detail
