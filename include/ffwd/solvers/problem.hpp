// The cost of all the data as a function of one vector of weights, and the loop that the full-batch
// solvers share.
#pragma once

#include <chrono>
#include <optional>

#include "ffwd/core/thread_context.hpp"
#include "ffwd/network/network.hpp"
#include "ffwd/solvers/solver_options.hpp"
#include "ffwd/training/option_checks.hpp"

namespace ffwd::detail {

// One iterate of a solver.
struct Point {
  Vector<double> weights;      // the parameters divided by Problem::weight_scales
  Vector<double> gradient{};   // of `value`
  Vector<double> residuals{};  // Only a least-squares solver has them.
  double cost = 0;
  double value = 0;  // the cost plus the penalty
  std::vector<double> condition_costs{};
};

// A solver derives from it. Candidates are evaluated on a copy of the model, so the network only
// ever holds accepted weights.
template <class S>
class Problem {
 public:
  Problem(Network<S>& net, const Batch<S>& samples, const PointTerms<S>& point_terms,
          const SolverOptions<S>& solver_options)
      : options(solver_options),
        model(Access::model(net)),
        data(samples),
        conditions(point_terms),
        jacobian_term(options.target_jacobians.make_term(
            model, options.cost, options.jacobian_weight, "target_jacobians")),
        threads(options.threads),
        penalties(net.parameter_count()),
        weight_scales(net.parameter_count()),
        net_(net) {
    check_arguments();
    refresh_conditions();
    check_finite_weights(model);
    const double scale = get_target_scale();
    for (Index first = 0; const ParameterInfo& tensor : model.parameters.tensors()) {
      if (!tensor.is_trained()) continue;
      const Index size = tensor.rows * tensor.cols;
      penalties.segment(first, size).setConstant(tensor.is_matrix ? options.l2 : 0);
      weight_scales.segment(first, size)
          .setConstant(tensor.layer == model.layers().back().index ? scale : 1);
      first += size;
    }
    penalties.array() *= weight_scales.array().square();
  }

  virtual ~Problem() = default;

  History minimize() {
    using Clock = std::chrono::steady_clock;
    plan();
    Point current = find_starting_point();
    History history;
    for (Index i = 0; i < options.iterations; ++i) {
      const Clock::time_point start = Clock::now();
      if (const FlushDenormalsGuard<S> denormals_guard; !advance(current)) break;
      assign(Access::model(net_).parameters, current.weights.cwiseProduct(weight_scales));
      history.epochs.push_back(
          {.epoch = i,
           .cost = current.cost,
           .seconds = std::chrono::duration<double>(Clock::now() - start).count(),
           .epochs_left = options.iterations - i - 1,
           .condition_costs = current.condition_costs});
      if (options.on_epoch(history.epochs.back()) == Control::Stop) break;
      if (!Access::model(net_).parameters.has_layout(model.parameters.layout()))
        throw_error(
            {"on_epoch changed the network's architecture; expected it to change only the "
             "weights"});
      // on_epoch may have changed the conditions, or written to the weights.
      const bool has_new_conditions = options.on_epoch && refresh_conditions();
      if (has_new_conditions) plan();
      if (has_new_conditions || read_weights() != current.weights) current = evaluate_network();
    }
    return history;
  }

  // Writes `weights` to `model`.
  void set_weights(const Vector<double>& weights) {
    assign(model.parameters, weights.cwiseProduct(weight_scales));
  }

  const SolverOptions<S>& options;
  Model<S> model;
  Batch<S> data;
  const PointTerms<S>& conditions;
  const std::unique_ptr<ResidualTerm<S>> jacobian_term;
  ThreadContext threads;
  Vector<double> penalties;  // l2 for a weight, 0 for a bias

  // The divisor of each parameter in Point::weights: the targets' magnitude for the last layer, and
  // otherwise 1. It makes the iterates invariant to that magnitude. It is a power of two, so the
  // division is exact.
  Vector<double> weight_scales;

 protected:
  // Is called before the first evaluation, and after the conditions have changed.
  virtual void plan() {}

  // Returns nothing where the cost is not finite.
  virtual std::optional<Point> evaluate(const Vector<double>& weights) = 0;

  // Replaces `current` with a point of lower value, or returns false if there is none to be found.
  virtual bool advance(Point& current) = 0;

  // The nearest weights that the model can hold.
  Vector<double> round_weights(const Vector<double>& weights) {
    set_weights(weights);
    return flatten(model.parameters).template cast<double>().cwiseQuotient(weight_scales);
  }

  double get_penalty(const Vector<double>& weights) const {
    return penalties.cwiseProduct(weights).dot(weights) / 2;
  }

  bool has_converged(const Point& point) const {
    return point.gradient.cwiseQuotient(weight_scales).cwiseAbs().maxCoeff() <= options.tolerance;
  }

 private:
  void check_arguments() {
    options.target_jacobians.attach(data, "target_jacobians");
    check_count(0, options.iterations, "iterations");
    check_not_negative(options.l2, "l2");
    check_not_negative(options.tolerance, "tolerance");
    check_jacobian_weight(options.jacobian_weight, jacobian_term != nullptr);
    if (model.layout().trained_count == 0) throw_error({"the network has no trained parameters"});
    if (data.size() + data.targets.rows > 0 || conditions.empty()) {
      check_cost(get_loss_site(*model.graph, options.cost));
      check_data(model, data, options.cost, false, data.size() > 1);
      check_finite(model.isa, data.inputs, "inputs");
    } else if (options.cost.is_masked() ||
               (!options.cost.is_default() && options.cost.name() != Quadratic::name)) {
      throw_error({"cost is ", options.cost.is_masked() ? "a masked " : "", options.cost.name(),
                   ", but there are only conditions, and no data; expected the default cost"});
    }
    check_factors(options.sample_weights, data.size(), "sample_weights", "samples");
    if (!options.sample_weights.empty()) data.weights = options.sample_weights.data();
  }

  // Rereads the conditions' points and formulas, and returns whether any has changed.
  bool refresh_conditions() {
    bool has_changed = false;
    for (const auto& condition : conditions) {
      has_changed |= condition->refresh(model);
      condition->batch.inputs = condition->points;
      condition->scale = 1 / static_cast<double>(condition->points.rows);
    }
    return has_changed;
  }

  // A new network's outputs are near 1. If the targets are far smaller, its last layer is scaled
  // down to match, since cancelling the difference would take most of the iterations.
  Point find_starting_point() {
    Point point = evaluate_network();
    const FlushDenormalsGuard<S> denormals_guard;
    std::optional<Point> scaled = weight_scales.minCoeff() < 1
                                      ? evaluate(point.weights.cwiseProduct(weight_scales))
                                      : std::nullopt;
    return scaled && scaled->value < point.value ? *scaled : point;
  }

  Vector<double> read_weights() const {
    return flatten(Access::model(net_).parameters)
        .template cast<double>()
        .cwiseQuotient(weight_scales);
  }

  Point evaluate_network() {
    const FlushDenormalsGuard<S> denormals_guard;
    std::optional<Point> point = evaluate(read_weights());
    if (!point) check_finite_conditions<S>(conditions);
    if (!point)
      throw_error<Diverged>(
          {"the cost of the starting weights is not finite; scale the data with fit_scaling()"});
    return std::move(*point);
  }

  // 1, unless the output is linear, the targets have no scaling, and there are no conditions.
  double get_target_scale() const {
    if (model.target_map || !conditions.empty() || options.cost.is_vector_cost() ||
        !model.output().template is<Identity>())
      return 1;
    double max_magnitude = 0;
    for (Index row = 0; row < data.size(); ++row) {
      data.targets.for_each(row, [&](Index /*col*/, S y) {
        if (!is_nan(y) && data.weight(row) > 0)
          max_magnitude = std::fmax(max_magnitude, std::abs(static_cast<double>(y)));
      });
    }
    return max_magnitude < 1e-30 || (max_magnitude > 0.25 && max_magnitude < 8)
               ? 1
               : std::exp2(std::round(std::log2(max_magnitude)));
  }

  // In the order of ParameterStore::for_each.
  static void assign(ParameterStore<S>& parameters, const Vector<double>& values) {
    parameters.for_each(
        [&, next = values.data()](S& value) mutable { value = static_cast<S>(*next++); });
  }

  Network<S>& net_;
};

}  // namespace ffwd::detail
