// Computes what an exported C file computes, without a C compiler, so that the error of its
// quantized weights can be measured.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <map>

#include "ffwd/io/c/quantized_weights.hpp"
#include "ffwd/io/export.hpp"

namespace ffwd::detail {

// A writer for export_network() whose values are numbers: features x samples.
template <class S>
class CEmulator {
 public:
  using Value = Eigen::Array<S, Eigen::Dynamic, Eigen::Dynamic>;

  CEmulator(const Model<S>& model, CWeights format) : model_(model), format_(format) {}

  void predict(const SampleView<S>& inputs, const Block<S>& outputs) {
    sample_count_ = inputs.rows;
    Value x(inputs.cols, inputs.rows);
    copy_rows(model_.isa, inputs, to_block(x));
    Value y = export_network(*this, model_, std::move(x));
    copy_rows<S>(model_.isa, to_block(y), outputs);
  }

  static Index get_size(const Value& x) { return x.rows(); }

  Value add_number(double value) const {
    return Value::Constant(1, sample_count_, static_cast<S>(value));
  }
  Value add_vector(const std::string& /*label*/, const S* values, Index size) const {
    return ConstVectorView<S>(values, size).replicate(1, sample_count_);
  }
  Value add_tensor(const ParameterInfo& tensor) const {
    return add_vector("", model_.parameters[tensor].data, tensor.cols);
  }

  Value apply(Operation operation, const List<Value>& arguments) const {
    Index size = 1;
    for (const Value& x : arguments) size = max_index(size, x.rows());
    Value y(size, sample_count_);
    for (Index i = 0; i < y.size(); ++i) {
      S x[3] = {};
      for (Index k = 0; k < arguments.count(); ++k)
        x[k] = arguments[k](arguments[k].rows() == size ? i : i / size);
      dispatch_operation(operation, [&](auto static_op) {
        y(i) = compute_operation<static_op.value>(x[0], x[1], x[2]);
      });
    }
    return y;
  }

  static Value sum(const Value& x) { return x.colwise().sum(); }

  Value gather_rows(const Value& indices, const ParameterInfo& table) const {
    Value y(indices.rows() * table.cols, sample_count_);
    for (Index i = 0; i < y.size(); ++i) {
      const S index = indices(i / table.cols);
      const bool is_valid =
          index >= 0 && index < static_cast<S>(table.rows) && index == std::floor(index);
      y(i) = is_valid ? model_.parameters[table].row(static_cast<Index>(index))[i % table.cols]
                      : static_cast<S>(make_nan());
    }
    return y;
  }

  static Value normalize(Value x, bool is_centered, double epsilon) {
    for (auto sample : x.colwise()) {
      if (is_centered) sample -= sample.mean();
      sample /= std::sqrt(sample.square().mean() + static_cast<S>(epsilon));
    }
    return x;
  }

  static Value concatenate(const List<Value>& parts) {
    Value concatenated(0, parts[0].cols());
    for (const Value& part : parts) {
      concatenated.conservativeResize(concatenated.rows() + part.rows(), Eigen::NoChange);
      concatenated.bottomRows(part.rows()) = part;
    }
    return concatenated;
  }

  static Value select(const Value& x, const List<Index>& indices) {
    Value selected(indices.count(), x.cols());
    for (Index i = 0; i < indices.count(); ++i) selected.row(i) = x.row(indices[i]);
    return selected;
  }

  Value multiply_by_weights(Value x, const ParameterInfo& matrix, const ParameterInfo* bias) {
    const Block<S> block = model_.parameters[matrix];
    Matrix<S> weights = make_const_view(block);
    if (format_ != CWeights::Full && matrix.is_trained()) {
      const QuantizedWeights<S>& quantized =
          quantized_.try_emplace(matrix.layer, block, format_).first->second;
      for (Index input = 0; input < block.rows; ++input) {
        x.row(input) *= quantized.input_scales[input];
        for (Index output = 0; output < block.cols; ++output)
          weights(output, input) =
              quantized.get_value(input, output) * quantized.output_scales[output];
      }
      for (Index i = 0; format_ == CWeights::Int8 && i < x.cols(); ++i) {
        const S scale = x.col(i).abs().maxCoeff() / 127;
        if (scale > 0) x.col(i) = (x.col(i) / scale).round() * scale;
      }
    }
    Value z = weights.lazyProduct(x.matrix()).array();
    if (bias != nullptr) z += add_tensor(*bias);
    return z;
  }

  static void begin_layer(Index /*layer_index*/, Index /*array_index*/) {}
  static Value store(Value x) { return x; }

  Value activate(Value z, const Activation<S>& activation) const {
    const Buffer<S> memory = Buffer<S>::zeros(get_padded_size<S>(z.cols(), z.rows()));
    const Block<S> padded{memory.data(), z.cols(), z.rows(), get_padded_stride<S>(z.rows())};
    Elementwise<S>::copy(model_.isa, to_block(z), padded);
    activation.apply(model_.isa, padded.data, padded, nullptr);
    Elementwise<S>::copy(model_.isa, padded, to_block(z));
    return z;
  }

 private:
  const Model<S>& model_;
  CWeights format_;
  Index sample_count_ = 0;
  std::map<Index, QuantizedWeights<S>> quantized_;  // by layer index
};

}  // namespace ffwd::detail
