// The rules of a user's own layer. network/custom_layer.hpp connects them to the user's struct.
#pragma once

#include <cmath>

#include "ffwd/core/random.hpp"
#include "ffwd/graph/identifier.hpp"
#include "ffwd/graph/jet_builder.hpp"

namespace ffwd::detail {

struct CustomTensor {
  ParameterInfo info;
  double mean, deviation;  // of its initial values
};

// Consecutive tensors of a layout, in memory that starts with the first of them.
template <class S>
struct TensorBlocks {
  const ParameterInfo* infos = nullptr;
  Index count = 0;
  S* data = nullptr;

  Block<S> operator[](Index i) const {
    return {data + (infos[i].offset - infos[0].offset), infos[i].rows, infos[i].cols,
            infos[i].stride};
  }
  Index get_padded_size() const {
    Index size = 0;
    for (Index i = 0; i < count; ++i)
      size += detail::get_padded_size<S>(infos[i].rows, infos[i].cols);
    return size;
  }
  TensorBlocks at(S* first) const { return {infos, count, first}; }
  TensorBlocks in(S* store) const { return at(count == 0 ? store : store + infos[0].offset); }
};

// Its calls are never split into tasks, since the user's rounding may depend on the sample count.
template <class S>
class CustomOp : public Op<S> {
 public:
  std::string_view name() const final { return "custom"; }
  Op<S>::Traits get_traits() const final { return {.lacks_jet_rule = true}; }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& tensors) const final {
    this->check_input_count(input_sizes, 1, 1);
    for (const CustomTensor& tensor : get_tensors(input_sizes[0])) {
      const ParameterInfo& info = tensor.info;
      check_identifier(info.name, str_cat({"the name of a tensor of ", this->get_label()}));
      const std::string what = str_cat({"the tensor '", info.name, "' of ", this->get_label()});
      if (min_index(info.rows, info.cols) < 1 || info.rows > max_parameter_count / info.cols)
        throw_error({what, " is ", info.cols, " x ", info.rows, "; expected 1 to ",
                     max_parameter_count, " values"});
      check_finite_value(tensor.mean, "the initial value of " + what);
      check_not_negative(tensor.deviation, "the deviation of " + what);
      for (const ParameterInfo& other : tensors) {
        if (other.name == info.name) throw_error({what, " is listed twice; expected unique names"});
      }
      tensors.push_back(info);
    }
    return get_output_size(input_sizes[0]);
  }

  FFWD_COLD void initialize(const Graph<S>& graph, const GraphNode<S>& node,
                            ParameterStore<S>& parameters, Init /*init*/,
                            std::uint64_t seed) const final {
    Random random(mix(seed, static_cast<std::uint64_t>(node.layer)));
    for (Index i = 0;
         const CustomTensor& tensor : get_tensors(graph.get_value_size(node.inputs[0]))) {
      const Block<S> block = parameters[node.parameters[i++]];
      for (Index row = 0; row < block.rows; ++row) {
        for (Index col = 0; col < block.cols; ++col)
          block.row(row)[col] = static_cast<S>(tensor.mean + tensor.deviation * random.normal());
      }
    }
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const final {
    const Slot input = builder.get_input(node);
    const Slot output = builder.allocate_output(node);
    if (builder.requires_gradient(node.output())) builder.save(node, input);
    builder.add_call(
        {"custom layer", node.size}, 1,
        [=, this, tensors = get_blocks(builder, node)](Frame<S>& frame, const TaskInfo& /*task*/) {
          clear(frame[output]);
          run_forward(frame[input], frame[output], tensors.in(frame.parameters));
        });
  }

  // One call of the user's backward() gives both kinds of gradient. A second saved slot tells
  // plan_parameter_gradients() so.
  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const final {
    const Slot grad_input = plan_backward_call(builder, node, true);
    builder.save(node, grad_input);
    builder.add_input_gradient(node, 0, grad_input);
  }

  FFWD_COLD void plan_parameter_gradients(PlanBuilder<S>& builder,
                                          const GraphNode<S>& node) const final {
    if (builder.get_saved(node).count() == 1 && builder.requires_parameter_gradient(node, 0))
      plan_backward_call(builder, node, true);
  }

  // A jet without tangents, as Levenberg-Marquardt plans, needs only the two rules that there are.
  FFWD_COLD void plan_jet(JetBuilder<S>& builder, const GraphNode<S>& node) const final {
    if (builder.layout.count > 1)
      throw_error({"the layer '", this->get_label(),
                   "' has only forward() and backward(), but Hessians, target_jacobians and "
                   "derivatives in conditions need its second derivatives; write it with "
                   "elementwise() and the built-in layers"});
    if (builder.is_forward()) return plan_forward(builder.plan, node);
    if (builder.plan.requires_input_gradient(node))
      builder.plan.add_input_gradient(node, 0, plan_backward_call(builder.plan, node, false));
  }

  Index export_formula(ExportWriter<S>& /*writer*/, const GraphNode<S>& /*node*/,
                       std::span<const Index> /*inputs*/) const final {
    throw_error({"cannot export the layer '", this->get_label(),
                 "', which is C++ code; write it with elementwise() and the built-in layers"});
  }

  // The first outputs and a weighted mean of all, for a fixed input and fixed tensors. They
  // identify the layer's function in a file, which its name does not.
  FFWD_COLD std::vector<double> sample_outputs(Index input_size) const {
    List<ParameterInfo> infos;
    const Index output_size = infer_size({&input_size, 1}, infos);
    Index size = 0;
    for (ParameterInfo& info : infos) {
      info.stride = info.cols;
      info.offset = std::exchange(size, size + info.rows * info.cols);
    }
    const Buffer<S> memory = Buffer<S>::zeros(size + input_size + output_size);
    Random random(0);
    for (Index i = 0; i < size + input_size; ++i)
      memory.data()[i] = static_cast<S>(random.draw_index(200) + 28) / 256;
    const Block<S> input{memory.data() + size, 1, input_size, input_size};
    const Block<S> output{input.row(1), 1, output_size, output_size};
    run_forward(input, output, {infos.data(), infos.count(), memory.data()});
    std::vector<double> values{0};
    for (Index i = 0; i < output_size; ++i) {
      const double value = is_finite(output.data[i]) ? static_cast<double>(output.data[i]) : 0;
      values[0] += value * random.uniform() / static_cast<double>(output_size);
      if (i < 5) values.push_back(value);
    }
    return values;
  }

 private:
  virtual Index get_output_size(Index input_size) const = 0;
  virtual List<CustomTensor> get_tensors(Index input_size) const = 0;
  virtual bool has_backward() const = 0;
  virtual void run_forward(const Block<S>& input, const Block<S>& output,
                           const TensorBlocks<S>& tensors) const = 0;
  virtual void run_backward(const Block<S>& input, const Block<S>& grad_output,
                            const Block<S>& grad_input, const TensorBlocks<S>& tensors,
                            const TensorBlocks<S>& gradients) const = 0;

  static TensorBlocks<S> get_blocks(const PlanBuilder<S>& builder, const GraphNode<S>& node) {
    if (node.parameters.empty()) return {};
    return {&builder.get_tensor(node, 0), node.parameters.count()};
  }

  void check_backward() const {
    if (has_backward()) return;
    throw_error(
        {"the layer '", this->get_label(),
         "' cannot be differentiated; give it `void backward(const auto& inputs, const auto& "
         "output_gradient, auto& input_gradient) const`, with `const auto& tensors, auto& "
         "tensor_gradients` too if it has tensors()"});
  }

  // Returns the slot of the input gradient. A Predictor plans the input gradient in advance, so
  // without parameter gradients a missing rule is an error only when the call runs.
  FFWD_COLD Slot plan_backward_call(PlanBuilder<S>& builder, const GraphNode<S>& node,
                                    bool writes_parameter_gradients) const {
    if (builder.options.has_parameter_gradients) check_backward();
    const Slot input = builder.get_input(node);
    const Slot grad_output = builder.get_output_gradient(node);
    const Slot grad_input = builder.allocate(input.cols);
    const TensorBlocks<S> tensors = get_blocks(builder, node);
    const Slot sums = builder.allocate_matrix(1, max_index(1, tensors.get_padded_size()));
    builder.add_call({"custom layer backward", input.cols}, 1,
                     [=, this](Frame<S>& frame, const TaskInfo& /*task*/) {
                       check_backward();
                       S* const gradients = frame.workspace + sums.offset;
                       clear<S>({gradients, 1, sums.cols, sums.cols});
                       clear(frame[grad_input]);
                       run_backward(frame[input], frame[grad_output], frame[grad_input],
                                    tensors.in(frame.parameters), tensors.at(gradients));
                     });
    for (Index i = 0; writes_parameter_gradients && builder.requires_parameter_gradient(node, i);
         ++i) {
      builder.add_call({"store gradient", tensors.infos[i].cols}, 1,
                       [=, gradient = builder.get_parameter_gradient(node, i), isa = builder.isa](
                           Frame<S>& frame, const TaskInfo& /*task*/) {
                         gradient.write(isa, frame, tensors.at(frame.workspace + sums.offset)[i]);
                       });
    }
    return grad_input;
  }
};

}  // namespace ffwd::detail
