// The importer's intermediate representation: one node per matrix product, affine map, activation,
// formula or merge.
#pragma once

#include <algorithm>
#include <variant>
#include <vector>

#include "ffwd/autodiff/formula.hpp"
#include "ffwd/io/onnx/graph.hpp"

namespace ffwd::detail::onnx {

struct Linear {
  const Constant* weights;  // null for the identity
  bool transposed;          // whether they are stored as outputs × inputs
  Index inputs, outputs;
};

// x ← (x − center) / divisor × factor + offset. Two coefficients would suffice, but four preserve a
// mean and a deviation exactly, in either direction.
struct Rescaling {
  double center = 0, divisor = 1, factor = 1, offset = 0;

  bool operator==(const Rescaling&) const = default;
  double scale() const { return factor / divisor; }
  double shift() const { return offset - center * scale(); }

  Rescaling compose(const Rescaling& next) const {
    if (*this == Rescaling{.center = center})
      return {center + next.center, next.divisor, next.factor, next.offset};
    return {center, divisor * next.divisor, factor * next.factor,
            (offset - next.center) * next.scale() + next.offset};
  }
};

// An affine map per unit.
struct Affine {
  List<Rescaling> units;
  bool is_multiplicative = false;  // true for a Mul or a Div, false for a bias or a batch norm
  bool has_offset = false;         // whether the graph adds a constant, even if that is 0

  explicit Affine(Index width, Rescaling rescaling = {})
      : units(static_cast<std::size_t>(width), rescaling) {}

  void compose(const Affine& next) {
    is_multiplicative |= next.is_multiplicative;
    has_offset |= next.has_offset;
    for (Index i = 0; i < units.count(); ++i) units[i] = units[i].compose(next.units[i]);
  }
  bool has_shift() const {
    return has_offset || std::ranges::count(units, 0.0, &Rescaling::shift) != units.count();
  }
  bool is_identity() const {
    return std::ranges::all_of(
        units, [](const Rescaling& unit) { return unit.scale() == 1 && unit.shift() == 0; });
  }
};

struct NamedActivation {
  std::string_view name;
  std::vector<double> parameters{};
};

// (1 − p, p) from the z of one sigmoid unit, which is the softmax of (0, z).
struct BinarySoftmax {};

// A layer or RMS norm, without its gain and shift.
struct Norm {
  bool is_centered;
  double epsilon;
};

// Gathers the elements of its input whose indices are `units`.
struct Select {
  List<Index> units;
};

enum class MergeOp { sum, product, concatenate };

// The variables of `formula` are the node's inputs.
struct ElementwiseFormula {
  Formula formula;
  int result;
};

struct ReduceSum {};

// An embedding, with a row of `table` for each index.
struct TableLookup {
  Linear table;
};

// A trained vector. The node has no inputs.
struct FreeParameter {
  List<double> values;
};

struct Inputs {};

using IrOperation =
    std::variant<Inputs, Linear, Affine, NamedActivation, BinarySoftmax, Norm, Select, MergeOp,
                 ElementwiseFormula, ReduceSum, TableLookup, FreeParameter>;

// IR nodes are listed in execution order. Node 0 is the network's inputs.
struct IrNode {
  IrOperation operation;
  List<Index> inputs;  // indices of IR nodes
  Index width;

  template <class Kind>
  const Kind* get_if() const {
    return std::get_if<Kind>(&operation);
  }
};

}  // namespace ffwd::detail::onnx
