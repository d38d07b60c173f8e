// Identifies a custom layer in a native file: by its name, its parameters() and some outputs.
#pragma once

#include <functional>

#include "ffwd/io/built_ins.hpp"
#include "ffwd/io/op_registry.hpp"
#include "ffwd/ops/custom_op.hpp"

namespace ffwd::detail {

// Returns the candidate ops for a record, which select_custom_op() filters.
template <class S>
using FindCustomOps = std::function<List<OpPointer<S>>(const LayerRecord<S>&)>;

template <class S>
std::vector<double> sample_custom_op(const Op<S>& op, Index input_size) {
  const FpTrapGuard<S> fp_trap_guard;
  return static_cast<const CustomOp<S>&>(op).sample_outputs(input_size);
}

// The sizes come from a file that holds at most `max_stored_count` values.
template <class S>
OpPointer<S> select_custom_op(const List<OpPointer<S>>& candidates, const LayerRecord<S>& record,
                              Index input_size, const std::vector<double>& values,
                              Index max_stored_count) {
  const std::string name = to_printable(record.label);
  const Index max_size = min_index((Index{1} << 24) + 64 * max_stored_count, max_parameter_count);
  if (input_size < 1 || input_size > max_size || record.size > max_size)
    throw_error({"the layer '", name, "' has ", input_size, " inputs and ", record.size,
                 " outputs; expected 1 to ", max_size, " in a file of this size"});
  bool has_name = false;
  for (const OpPointer<S>& op : candidates) {
    if (op->name() != "custom" || op->get_label() != record.label) continue;
    has_name = true;
    List<ParameterInfo> tensors;
    if (op->get_settings() != record.settings ||
        op->infer_size({&input_size, 1}, tensors) != record.size)
      continue;
    Index stored_count = 0;
    for (const ParameterInfo& tensor : tensors) stored_count += tensor.rows * tensor.cols;
    if (stored_count <= max_stored_count &&
        are_samples_equal(values, sample_custom_op(*op, input_size)))
      return op;
  }
  if (!has_name)
    throw_error({"it has the user-defined layer '", name, "'; pass that type, as in load<float, ",
                 name, ">(path)"});
  throw_error({"the layer '", name,
               "' that was passed computes different values than the saved one; pass an instance "
               "with the same fields in .own_layers"});
}

}  // namespace ffwd::detail
