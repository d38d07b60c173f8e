// Runs a table's network in the precision that its columns need.
#pragma once

#include <optional>
#include <sstream>

#include "ffwd/automl/table/schema.hpp"
#include "ffwd/io/model_io.hpp"

namespace ffwd::detail::table {

// Is "double" if a float cannot represent the network's inputs or outputs, as with Unix times.
inline constexpr const char* scalar_note = "scalar";

template <class To, class From>
Network<To> convert_scalar(const Network<From>& net) {
  std::stringstream bytes;
  save(net, bytes);
  return load<To>(bytes);
}

class TablePredictor {
 public:
  explicit TablePredictor(Network<float> net) : network_(std::move(net)) {
    if (requires_double(network_)) double_network_ = convert_scalar<double>(network_);
  }
  explicit TablePredictor(const Network<double>& net) : network_(convert_scalar<float>(net)) {
    if (requires_double(net)) double_network_ = net;
  }

  const Network<float>& get_network() const { return network_; }
  const std::optional<Network<double>>& get_double_network() const { return double_network_; }

  // Returns class probabilities, or targets in their own units.
  Matrix<double> predict(const Schema& schema, const SparseMatrix<double>& inputs) const {
    Matrix<double> outputs = double_network_
                                 ? double_network_->feedforward(inputs)
                                 : network_.feedforward(to_float(inputs)).cast<double>();
    for (Index i = 0; !schema.is_classification() && i < outputs.rows(); ++i) {
      for (Index k = 0; k < outputs.cols(); ++k)
        outputs(i, k) += schema.targets[static_cast<std::size_t>(i)].origin;
    }
    return outputs;
  }

 private:
  template <class S>
  static bool requires_double(const Network<S>& net) {
    return net.notes.contains(scalar_note) && net.notes.at(scalar_note) == "double";
  }

  static SparseMatrix<float> to_float(const SparseMatrix<double>& inputs) {
    return inputs.unaryExpr(
        [](double x) { return static_cast<float>(std::clamp(x, -1e30, 1e30)); });
  }

  Network<float> network_;
  std::optional<Network<double>> double_network_;
};

}  // namespace ffwd::detail::table
