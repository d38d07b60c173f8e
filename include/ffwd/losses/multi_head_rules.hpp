// Checks, plans and runs a PerHead cost. Each head is an ordinary cost at a site of its own.
#pragma once

#include "ffwd/graph/plan_builder.hpp"
#include "ffwd/losses/cost.hpp"
#include "ffwd/losses/output_source.hpp"

namespace ffwd::detail {

template <class S>
class MultiHeadRules final : public MultiHeadCost<S> {
 public:
  FFWD_COLD void add_head(Index count, const Cost<S>& cost, double weight) {
    const std::string name = str_cat({"PerHead: head ", heads.count()});
    if (count < 1 || count > max_parameter_count)
      throw_error({name, " has count ", count, "; expected 1 to ", max_parameter_count});
    check_not_negative(weight, name + "'s weight");
    if (cost.multi_head() != nullptr)
      throw_error({name, " is itself a PerHead; list all the heads in one"});
    const Index target_count =
        with_error_context(name, [&] { return cost.get_target_size(count, count); });
    heads.push_back({cost, weight, std::exchange(output_size_, output_size_ + count), count,
                     std::exchange(target_size_, target_size_ + target_count), target_count});
    const int kind = cost.is_default()         ? 1
                     : cost.is_cross_entropy() ? 2
                     : cost.is_vector_cost()   ? 3
                                               : 0;
    this->plan_key = mix(this->plan_key, static_cast<std::uint64_t>(4 * count + kind));
  }

  Index get_target_size(Index output_size) const override {
    if (output_size != output_size_)
      throw_error({"PerHead: the heads' counts sum to ", output_size_, "; expected ", output_size,
                   ", the network's output size"});
    return target_size_;
  }

  void check_sites(const Graph<S>& graph) const override {
    for_each_site(graph, [&](const CostHead<S>& head, const LossSite<S>& site) {
      check_cost(site);
      // Outputs from several activations count as linear, so the default would be Quadratic.
      for (Index i = 0; head.cost.is_default() && !site.uses_logits && i < site.size; ++i) {
        const Activation<S>& activation =
            *find_output_source(graph, head.first_output + i, 1).activation;
        if (is_probability(activation))
          throw_error({"its range includes a ", activation.name(),
                       " and other outputs; give each a Head of its own"});
      }
    });
  }

  void check_targets(Isa isa, const Graph<S>& graph, const ModelScaling<S>& scaling,
                     const SampleView<S>& targets,
                     MultiHeadCost<S>::TargetCheck check_head) const override {
    if (!targets.is_dense())
      throw_error(
          {"PerHead: the targets are labels or sparse; expected a dense matrix with the "
           "heads' rows in order, and one_hot() rows for classes"});
    for_each_site(graph, [&](const CostHead<S>& head, const LossSite<S>& site) {
      const ColumnMap<S>& map = scaling.target_map;
      for (Index i = head.first_output;
           map && site.activation.range().is_bounded() && i < head.first_output + site.size; ++i) {
        if (map.mean()[i] != 0 || map.deviation()[i] != 1)
          throw_error({"target ", i, " has scaling mean ", map.mean()[i], " and deviation ",
                       map.deviation()[i], "; expected 0 and 1 for a ", site.activation.name(),
                       " output"});
      }
      check_head(isa, site.activation, slice_targets(targets, head), head.cost);
    });
  }

  FFWD_COLD List<Index> get_values(const Graph<S>& graph) const override {
    List<Index> values;
    for_each_site(graph, [&](const CostHead<S>& /*head*/, const LossSite<S>& site) {
      values.push_back(site.value);
    });
    return values;
  }

  FFWD_COLD void plan(PlanBuilder<S>& builder) const override {
    for_each_site(builder.graph, [&](const CostHead<S>& /*head*/, const LossSite<S>& site) {
      const Slot value = builder.get_value(site.value);
      builder.add_gradient(site.value, site.size == value.cols
                                           ? site.cost.plan_loss(builder, site, value)
                                           : plan_partial_loss(builder, site, value));
    });
  }

  void run_call(Index head_index, Call<S>::Kernel kernel, const Call<S>& call, Frame<S>& frame,
                const TaskInfo& task) const override {
    const CostHead<S>& head = heads[head_index];
    Batch<S> batch = *frame.batch;
    batch.targets = slice_targets(batch.targets, head);
    LossContext<S> context = *frame.context;
    context.cost = &head.cost;
    context.scale *= head.weight;
    Frame<S> head_frame = frame;
    head_frame.batch = &batch;
    head_frame.context = &context;
    head_frame.loss = 0;
    kernel(call, head_frame, task);
    if (call.task_count > 1) return;  // Parallel tasks write only to the workspace.
    frame.loss += head.weight * head_frame.loss;
    frame.record_finiteness(head_frame.is_finite);
  }

 private:
  using MultiHeadCost<S>::heads;

  static SampleView<S> slice_targets(const SampleView<S>& targets, const CostHead<S>& head) {
    return targets.dense().slice_cols(head.first_target, head.target_count);
  }

  // It allocates nothing, since each step checks its targets.
  void for_each_site(const Graph<S>& graph,
                     const FunctionRef<void(const CostHead<S>&, const LossSite<S>&)>& visit) const {
    get_target_size(graph.output_size());
    for (Index i = 0; i < heads.count(); ++i) {
      const CostHead<S>& head = heads[i];
      const auto [activation, value, first_col] =
          find_output_source(graph, head.first_output, head.output_count);
      LossSite<S> site = make_loss_site(graph, head.cost, *activation, value, head.output_count);
      site.head_index = i;
      site.first_output = head.first_output;
      site.first_col = first_col;
      char context[48] = "PerHead: in head ";
      std::to_chars(context + std::strlen(context), std::end(context) - 1, i);
      with_error_context(context, [&] {
        if (!site.activation.is_elementwise() && site.size != graph.get_value_size(site.value))
          throw_error({"count is ", site.size, "; expected ", graph.get_value_size(site.value),
                       ", the size of its ", site.activation.name()});
        visit(head, site);
      });
    }
  }

  // For a head that reads only some columns of `value`. Returns the gradient of all of them.
  FFWD_COLD static Slot plan_partial_loss(PlanBuilder<S>& builder, const LossSite<S>& site,
                                          const Slot& value) {
    const Index col = site.first_col;
    const Isa isa = builder.isa;
    const Slot part = builder.allocate(site.size);
    builder.add_row_call({"slice head", part.cols}, [=](const RowRange<S>& rows) {
      Elementwise<S>::copy(isa, rows[value].slice(0, col, rows.count, part.cols), rows[part]);
    });
    const Slot grad_part = site.cost.plan_loss(builder, site, part);
    const Slot grad_value = builder.allocate(value.cols);
    builder.add_row_call({"slice head backward", part.cols}, [=](const RowRange<S>& rows) {
      clear(rows[grad_value]);
      Elementwise<S>::copy(isa, rows[grad_part],
                           rows[grad_value].slice(0, col, rows.count, part.cols));
    });
    return grad_value;
  }

  Index output_size_ = 0;
  Index target_size_ = 0;
};

}  // namespace ffwd::detail
