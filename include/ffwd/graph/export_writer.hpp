// The interface through which an op states its formula to an exporter.
#pragma once

#include "ffwd/autodiff/operation.hpp"
#include "ffwd/graph/op.hpp"

namespace ffwd::detail {

// Each function returns the handle of a vector that belongs to one sample. A vector of size 1 is
// broadcast, both as an argument of apply() and as an op's result.
template <class S>
class ExportWriter {
 public:
  virtual Index number(double value) = 0;
  virtual Index parameter(const GraphNode<S>& node, Index i) = 0;  // a vector
  virtual Index apply(Operation operation, Index a, Index b = -1, Index c = -1) = 0;
  virtual Index activate(Index x, const Activation<S>& activation) = 0;
  virtual Index multiply_by_weights(Index x, const GraphNode<S>& node) = 0;  // and adds any bias
  virtual Index normalize(Index x, bool is_centered, double epsilon) = 0;
  virtual Index concatenate(std::span<const Index> parts) = 0;
  virtual Index select(Index x, const List<Index>& indices) = 0;
  virtual Index sum(Index x) = 0;  // of its elements
  // For each element of `indices`, that row of the node's first tensor, concatenated. An index that
  // is out of range or not an integer gives a row of NaN.
  virtual Index gather_rows(Index indices, const GraphNode<S>& node) = 0;

 protected:
  ~ExportWriter() = default;
};

}  // namespace ffwd::detail
