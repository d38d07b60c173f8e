// The cost of a condition. Its formula is in the user's units.
#pragma once

#include <algorithm>

#include "ffwd/autodiff/run.hpp"
#include "ffwd/training/terms/condition.hpp"
#include "ffwd/training/terms/jet_term.hpp"
#include "ffwd/training/terms/residuals.hpp"

namespace ffwd::detail {

template <class S>
class ConditionTerm final : public JetTerm<S, PointTerm<S>> {
 public:
  ConditionTerm(std::shared_ptr<ConditionData> condition, Index index)
      : condition_(std::move(condition)), index_(index) {}

  FFWD_COLD bool refresh(const Model<S>& model) override {
    const FpTrapGuard<S> fp_trap_guard;
    this->clear_activation_derivatives();
    bool has_changed = false;
    with_error_context(str_cat({"in condition ", index_}), [&] {
      has_changed = read_points(model);
      has_changed |= read_formula(model);
      check_second_derivatives(model);
    });
    return has_changed;
  }

  std::string serialize_formula() const override {
    std::string text = str_cat({"weight ", weight_, ", results"});
    for (const int result : results_) text += str_cat({" ", result});
    for (const Formula::Node& node : formula_.nodes) {
      const auto [a, b, c] = node.arguments;
      text += str_cat({", ", static_cast<int>(node.op), " ", a, " ", b, " ", c, " ", node.bits});
    }
    return text;
  }

  Block<double> get_source_points() const override { return condition_->get_points(); }

  void set_source_points(std::span<const double> rows) override {
    std::ranges::copy(rows, condition_->points.reserve(std::ssize(rows)));
    condition_->point_count = std::ssize(rows) / get_source_points().cols;
  }

  ResidualLayout<S> get_residual_layout(const Model<S>& /*model*/) const override {
    return {residuals_.count, weight_, this->jet_};
  }

  void compute_residuals(const ResidualBlock<S>& block) const override {
    const ExecutionPlan<S>& plan = block.plan;
    Frame<S>& frame = block.frame;
    const Index count = residuals_.count;
    S* const* const results =
        read_variables(plan, frame, count + residuals_.jet_variables.count(), block.workspace);
    run(residuals_.values, plan, frame, block.workspace);
    for (Index row = 0; row < frame.rows; ++row) {
      for (Index i = 0; i < count; ++i)
        block.residuals.row(row)[i] = static_cast<double>(results[i][row]);
    }
    for (Index i = 0; block.needs_jacobian && i < count; ++i) {
      for (Index k = 0; k < count; ++k)  // The arrays of the residuals now hold their seeds.
        std::fill_n(results[k], round_up(frame.rows, cache_line_elements<S>), k == i ? 1 : 0);
      run(residuals_.vjp, plan, frame, block.workspace);
      write_seeds(plan, frame, results + count, 1);
      add_parameter_gradients(frame, results + count, 1,
                              plan.graph->parameter_layout()->padded_size);
      block.differentiate(i);
    }
  }

 private:
  bool read_points(const Model<S>& model) {
    const Block<double> source = condition_->get_points();
    check_features(SampleView<S>(StridedView<S>(), source.rows, condition_->coordinate_count),
                   model.inputs(), "inputs");
    const Index size = source.rows * source.cols;
    bool has_changed = source.rows != this->points.rows || size != point_elements_ ||
                       weight_ != condition_->weight;
    S* const copy = points_.reserve(size);
    for (Index i = 0; i < size; ++i) {
      const auto value = static_cast<S>(source.data[i]);
      has_changed = has_changed || value != copy[i];
      copy[i] = value;
    }
    // The values follow the columns of this view, so they are shuffled with their points.
    this->points = {StridedView<S>(copy, source.cols), source.rows, model.inputs()};
    point_elements_ = size;
    weight_ = condition_->weight;
    return has_changed;
  }

  // Traces the formula again, since the values that it captures by reference may have changed.
  // Returns whether it differs from the previous trace.
  bool read_formula(const Model<S>& model) {
    const auto trace = [&] {
      std::pair<Formula, List<int>> traced;
      auto& [formula, results] = traced;
      const List<Symbol> symbols = condition_->trace(
          {formula, model.inputs(), model.outputs(), model.layout()}, {formula, model.inputs()},
          {formula, condition_->value_count, model.inputs()});
      for (const Symbol& symbol : symbols) results.push_back(symbol.get_node_index(formula));
      return traced;
    };
    auto [formula, results] = trace();
    if (const auto retraced = trace();
        retraced.first.nodes != formula.nodes || retraced.second != results)
      throw_error(
          {"two calls of the formula gave different expressions; it is traced, not called for each "
           "point, so it must have no side effects"});
    if (results.empty()) throw_error({"the formula returns no residual"});
    if (formula.nodes == formula_.nodes && results == results_) return false;
    const auto reads_network = [](const Formula::Node& node) {
      return node.op == Operation::variable && node.arguments[0] != point_variable;
    };
    if (std::ranges::none_of(formula.nodes, reads_network))
      throw_error({"the formula does not depend on the network"});
    residuals_ = {formula, results};
    this->jet_ = {residuals_.component_count, residuals_.terms};
    this->clear_plans(model);
    formula_ = std::move(formula);
    results_ = std::move(results);
    return true;
  }

  void check_second_derivatives(const Model<S>& model) {
    if (residuals_.component_count == 1) return;
    bool is_piecewise_linear = true;
    std::string_view name = Identity::name;
    for (const GraphNode<S>& node : model.graph->nodes()) {
      const Activation<S>* const f = node.op->get_activation();
      if (f == nullptr || !f->is_elementwise()) {
        is_piecewise_linear &= node.op->get_traits().is_linear;
      } else if (!f->template is<Identity>()) {
        is_piecewise_linear &= this->workspaces_[0].jet.derivatives.is_piecewise_linear(*f);
        name = f->name();
      }
    }
    if (is_piecewise_linear && !residuals_.terms.empty())
      throw_error({"the formula reads second derivatives, but those of a ", name,
                   " network are zero; use a smooth activation, such as Tanh"});
  }

  // Runs the tangents, and fills one array per variable, with an element per point. Returns the
  // `result_count` arrays that follow those.
  S* const* read_variables(const ExecutionPlan<S>& plan, Frame<S>& frame, Index result_count,
                           TermWorkspace<S>& workspace) const {
    const ModelScaling<S>& scaling = *frame.scaling;
    for (Index c = 1; c < plan.jet.count; ++c) {
      const Block<S> direction = get_component(frame, plan.input, c);
      if (c > residuals_.directions.count()) {
        clear(direction);
      } else {
        const Index input = residuals_.directions[c - 1];
        fill_unit_vectors(direction, input, 1 / get_deviation(scaling.input_map, input));
      }
    }
    plan.run(Phase::Tangent, frame);

    const Index variable_count = residuals_.jet_variables.count();
    const Index length = round_up(frame.rows, cache_line_elements<S>);
    S* const memory = workspace.values.reserve((variable_count + result_count) *
                                               round_up(plan.rows, cache_line_elements<S>));
    workspace.arrays.resize(static_cast<std::size_t>(variable_count + result_count));
    for (Index i = 0; i < variable_count + result_count; ++i)
      workspace.arrays[i] = memory + i * length;
    for (Index i = 0; i < variable_count; ++i) {
      const auto [component, index] = residuals_.jet_variables[i];
      if (component == parameter_variable) {
        std::fill_n(workspace.arrays[i], length, frame.parameters[index]);
        continue;
      }
      const RowGatherView<S> source =
          component < 0 ? frame.samples->dense() : get_component(frame, plan.output, component);
      const S factor = component < 0 ? 1 : get_deviation(scaling.output_map, index);
      const S offset = component == 0 && scaling.output_map ? scaling.output_map.mean()[index] : 0;
      for (Index row = 0; row < length; ++row)
        workspace.arrays[i][row] =
            source.row(min_index(row, frame.rows - 1))[index] * factor + offset;
    }
    return workspace.arrays.data() + variable_count;
  }

  static void run(const Program& program, const ExecutionPlan<S>& plan, const Frame<S>& frame,
                  TermWorkspace<S>& workspace) {
    run_program(plan.isa, program, workspace.arrays.data(), frame.rows,
                workspace.jet.derivatives.scratch.reserve(get_program_scratch_size<S>(program)));
  }

  // `gradients` has an array for each variable.
  void write_seeds(const ExecutionPlan<S>& plan, Frame<S>& frame, S* const* gradients,
                   double scale) const {
    const auto get_seeds = [&](Index component) {
      return get_component(frame, plan.grad_output[component == 0 ? 0 : 1], component);
    };
    for (Index c = 0; c < plan.jet.count; ++c) clear(get_seeds(c));
    for (Index i = 0; i < residuals_.jet_variables.count(); ++i) {
      const auto [component, index] = residuals_.jet_variables[i];
      if (component < 0) continue;
      const Block<S> seeds = get_seeds(component);
      const S factor = static_cast<S>(scale) * get_deviation(frame.scaling->output_map, index);
      for (Index row = 0; row < seeds.rows; ++row)
        seeds.row(row)[index] = factor * gradients[i][row];
    }
  }

  // Adds the derivatives with respect to the parameters that the formula reads itself.
  // `point_stride` is the offset between the gradients of consecutive points, so 0 sums them.
  void add_parameter_gradients(const Frame<S>& frame, S* const* gradients, double scale,
                               Index point_stride) const {
    for (Index i = 0; i < residuals_.jet_variables.count(); ++i) {
      const auto [component, offset] = residuals_.jet_variables[i];
      for (Index row = 0; component == parameter_variable && row < frame.rows; ++row)
        frame.gradients.values[row * point_stride + offset] +=
            static_cast<S>(scale) * gradients[i][row];
    }
  }

  // The arrays still hold the results of evaluate_block().
  void finish_gradients(const Frame<S>& frame, const TermWorkspace<S>& workspace) const override {
    add_parameter_gradients(frame, workspace.arrays.data() + residuals_.jet_variables.count() + 1,
                            weight_ * frame.context->scale, 0);
  }

  double evaluate_block(const ExecutionPlan<S>& plan, Frame<S>& frame, TermWorkspace<S>& workspace,
                        bool has_gradient) const override {
    S* const* const results =
        read_variables(plan, frame, 1 + residuals_.jet_variables.count(), workspace);
    run(residuals_.cost, plan, frame, workspace);
    if (has_gradient) {
      write_seeds(plan, frame, results + 1, weight_ * frame.context->scale);
      plan.run(Phase::TangentAdjoint, frame);
    }
    double sum = 0;
    for (Index row = 0; row < frame.rows; ++row) sum += static_cast<double>(results[0][row]);
    return weight_ * sum;
  }

  std::shared_ptr<ConditionData> condition_;
  Index index_;
  double weight_ = 0;
  Buffer<S> points_;
  Index point_elements_ = 0;
  Formula formula_;  // as it was last traced
  List<int> results_;
  Residuals residuals_;
};

template <class S>
PointTerm<S>* make_condition_term(const std::shared_ptr<ConditionData>& condition, Index index) {
  return new ConditionTerm<S>(condition, index);
}

}  // namespace ffwd::detail
