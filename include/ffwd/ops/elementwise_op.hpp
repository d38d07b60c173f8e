// A formula that is applied to the elements of several values of one size. Its derivatives come
// from automatic differentiation.
#pragma once

#include <bit>

#include "ffwd/autodiff/run.hpp"
#include "ffwd/graph/export_writer.hpp"
#include "ffwd/graph/jet_builder.hpp"

namespace ffwd::detail {

template <class S>
class ElementwiseOp : public Op<S> {
 public:
  // The first `input_count` nodes of `formula` are its variables.
  ElementwiseOp(Formula formula, Index input_count, int result)
      : formula_(std::move(formula)), input_count_(input_count), result_(result) {}

  std::string_view name() const override { return "elementwise"; }

  // The input count, the result, and then each other node's operation and three arguments. A
  // constant has its value in place of the first.
  List<double> get_settings() const override {
    List<double> settings{static_cast<double>(input_count_), static_cast<double>(result_)};
    for (const Formula::Node& node :
         std::span(formula_.nodes).subspan(static_cast<std::size_t>(input_count_))) {
      settings.push_back(static_cast<int>(node.op));
      settings.insert(settings.end(), node.arguments.begin(), node.arguments.end());
      if (node.op == Operation::constant) settings[settings.count() - 3] = node.value();
    }
    return settings;
  }

  FFWD_COLD Index infer_size(std::span<const Index> input_sizes,
                             List<ParameterInfo>& /*tensors*/) const override {
    this->check_input_count(input_sizes, input_count_, input_count_);
    for (const Formula::Node& node : formula_.nodes) {
      if (node.op == Operation::constant && !is_finite(node.value()))
        throw_error({"the formula has the constant ", node.value(), "; expected finite numbers"});
    }
    for (const Index size : input_sizes) {
      if (size != input_sizes[0])
        throw_error({"the inputs of a ", name(), " layer have ", input_sizes[0], " and ", size,
                     " values; expected equal sizes"});
    }
    return input_sizes[0];
  }

  FFWD_COLD void plan_forward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    save_inputs(builder, node);
    Binding binding(*this, builder, node);
    // Only the program's last step writes the result, so it may overwrite an input.
    binding.add_result(binding.formula[result_], builder.allocate_output_in_place(node));
    binding.plan(builder, "elementwise");
  }

  FFWD_COLD void plan_backward(PlanBuilder<S>& builder, const GraphNode<S>& node) const override {
    Binding binding(*this, builder, node);
    const Symbol seed = binding.add_variable(builder.get_output_gradient(node));
    plan_adjoints(builder, node, binding, {binding.formula[result_]}, {seed}, {binding.inputs}, 0);
  }

  FFWD_COLD void plan_jet(JetBuilder<S>& builder, const GraphNode<S>& node) const override {
    PlanBuilder<S>& plan = builder.plan;
    if (builder.sweep == Sweep::Primal) return plan_forward(plan, node);
    Binding binding(*this, plan, node);
    List<List<Symbol>> inputs{binding.inputs};
    for (Index c = 1; c < builder.layout.count; ++c) {
      inputs.emplace_back();
      for (Index i = 0; i < input_count_; ++i)
        inputs.back().push_back(binding.add_variable(plan.get_input(node, i), c));
    }
    const List<Symbol> outputs = get_jet(binding.formula, inputs, builder.layout);
    const typename JetBuilder<S>::AllComponents all_components(builder);
    if (builder.sweep == Sweep::Tangent) {
      for (Index c = 1; c < outputs.count(); ++c)
        binding.add_result(outputs[c], plan.allocate_output(node), c);
      return binding.plan(plan, "elementwise jet");
    }
    const bool is_primal = builder.sweep == Sweep::PrimalAdjoint;
    List<Symbol> seeds{is_primal ? binding.add_variable(builder.get_primal_gradient(node)) : 0};
    for (Index c = 1; c < outputs.count(); ++c)
      seeds.push_back(binding.add_variable(builder.get_tangent_gradient(node), c));
    if (is_primal) inputs.resize(1);
    plan_adjoints(plan, node, binding, outputs, seeds, inputs, is_primal ? 0 : 1);
  }

  Index export_formula(ExportWriter<S>& writer, const GraphNode<S>& /*node*/,
                       std::span<const Index> inputs) const override {
    List<Index> handles(inputs.begin(), inputs.end());
    for (Index i = input_count_; i <= result_; ++i) {
      const Formula::Node& node = formula_.nodes[i];
      const auto argument = [&](std::size_t k) {
        return node.arguments[k] < 0 ? -1 : handles[node.arguments[k]];
      };
      handles.push_back(node.op == Operation::constant
                            ? writer.number(node.value())
                            : writer.apply(node.op, argument(0), argument(1), argument(2)));
    }
    return handles[result_];
  }

 private:
  // A copy of the formula that grows by its derivatives, with the slots of its variables and
  // results.
  struct Binding {
    struct Array {
      Slot slot;
      Index component;
    };

    Formula formula;
    List<Symbol> inputs;
    List<int> variables;
    List<int> results;
    List<Array> arrays;  // the variables, and then the results

    Binding(const ElementwiseOp& op, const PlanBuilder<S>& builder, const GraphNode<S>& node)
        : formula(op.formula_) {
      for (int i = 0; i < op.input_count_; ++i) {
        inputs.push_back(formula[i]);
        variables.push_back(i);
        arrays.push_back({builder.get_input(node, i), 0});
      }
    }

    Symbol add_variable(const Slot& slot, Index component = 0) {
      const Symbol variable = formula.variable(-1, static_cast<int>(variables.count()));
      variables.push_back(variable.get_node_index(formula));
      arrays.push_back({slot, component});
      return variable;
    }

    void add_result(const Symbol& result, const Slot& slot, Index component = 0) {
      results.push_back(result.get_node_index(formula));
      arrays.push_back({slot, component});
    }

    void plan(PlanBuilder<S>& builder, const char* name) {
      const auto compiled =
          std::make_shared<std::pair<Program, List<Array>>>(Program(), std::move(arrays));
      compiled->first.assign(formula, variables, results);
      builder.keep_alive(compiled);
      const Index pointers_size = round_up(2 * compiled->second.count(), cache_line_elements<S>);
      builder.reserve_scratch(pointers_size + get_program_scratch_size<S>(compiled->first));
      builder.add_row_call(
          {name, compiled->second[0].slot.cols},
          [=, bound = compiled.get(), isa = builder.isa](const RowRange<S>& rows) {
            S** const pointers = reinterpret_cast<S**>(rows.scratch());
            for (Index i = 0; const Array& array : bound->second)
              pointers[i++] = rows[array.slot].data + array.component * rows.frame.jet.stride;
            run_program(isa, bound->first, pointers, rows.count * bound->second[0].slot.stride,
                        rows.scratch() + pointers_size);
          });
    }
  };

  // Saves the inputs that the backward pass reads.
  FFWD_COLD void save_inputs(PlanBuilder<S>& builder, const GraphNode<S>& node) const {
    if (!builder.requires_gradient(node.output())) return;
    Formula formula = formula_;
    const Symbol result = formula[result_];
    const Symbol seed = formula.variable(-1);
    Differentiator differentiator;
    differentiator.differentiate(formula, {&result, 1}, {&seed, 1});
    List<int> adjoints;
    for (int i = 0; i < input_count_; ++i) {
      if (builder.requires_input_gradient(node, i))
        adjoints.push_back(differentiator.get_adjoint(i).get_node_index(formula));
    }
    List<int> last_uses;
    find_last_uses(formula, adjoints, last_uses);
    for (Index i = 0; i < input_count_; ++i) {
      if (last_uses[i] >= 0) builder.save(node, builder.get_input(node, i));
    }
  }

  // The components of the result, from those of the inputs.
  List<Symbol> get_jet(Formula& formula, const List<List<Symbol>>& inputs,
                       const JetLayout& layout) const {
    const auto differentiate_along = [&](const Symbol& y, Index component) {
      const Symbol seed = 1;
      Differentiator differentiator;
      differentiator.differentiate(formula, {&y, 1}, {&seed, 1});
      Symbol sum;
      for (int i = 0; i < input_count_; ++i)
        sum += Symbol::make_operation(Operation::multiply_no_nan, differentiator.get_adjoint(i),
                                      inputs[component][i]);
      return sum;
    };
    List<Symbol> outputs{formula[result_]};
    for (Index c = 1; c < layout.count; ++c) outputs.push_back(differentiate_along(outputs[0], c));
    for (const auto [c, p, q, weight] : layout.terms)
      outputs[c] += differentiate_along(outputs[p], q) * weight;
    return outputs;
  }

  // The gradients of Σ seeds[c] outputs[c] with respect to the inputs' components from `first` on.
  void plan_adjoints(PlanBuilder<S>& builder, const GraphNode<S>& node, Binding& binding,
                     const List<Symbol>& outputs, const List<Symbol>& seeds,
                     const List<List<Symbol>>& inputs, Index first) const {
    Differentiator differentiator;
    differentiator.differentiate(binding.formula, outputs, seeds);
    List<Slot> gradients;
    for (Index i = 0; i < input_count_; ++i) {
      // A term of a sum has the gradient of the output.
      if (seeds.count() == 1 &&
          differentiator.get_adjoint(static_cast<int>(i)).get_node_index(binding.formula) ==
              seeds[0].get_node_index(binding.formula)) {
        gradients.push_back(builder.get_output_gradient(node));
        continue;
      }
      gradients.push_back(builder.requires_input_gradient(node, i) ? builder.allocate(node.size)
                                                                   : Slot{});
      for (Index c = first; gradients[i] && c < inputs.count(); ++c)
        binding.add_result(differentiator.get_adjoint(inputs[c][i].get_node_index(binding.formula)),
                           gradients[i], c);
    }
    if (!binding.results.empty()) binding.plan(builder, "elementwise backward");
    for (Index i = 0; i < input_count_; ++i) builder.add_input_gradient(node, i, gradients[i]);
  }

  Formula formula_;
  Index input_count_;
  int result_;
};

// a ⊙ b, which format version 2 has as a layer of its own.
template <class S>
class ProductOp final : public ElementwiseOp<S> {
 public:
  ProductOp()
      : ElementwiseOp<S>({{{Operation::variable, {0, -1, -1}},
                           {Operation::variable, {1, -1, -1}},
                           {Operation::multiply, {0, 1, -1}}}},
                         2, 2) {}

  std::string_view name() const override { return "product"; }
  List<double> get_settings() const override { return {}; }
};

}  // namespace ffwd::detail
