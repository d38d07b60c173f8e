// A formula in a network's outputs and their derivatives, which should be zero at some points.
#pragma once

#include <functional>
#include <iterator>

#include "ffwd/data/samples.hpp"
#include "ffwd/runtime/checks.hpp"
#include "ffwd/training/terms/condition_variables.hpp"
#include "ffwd/training/terms/residual_term.hpp"

namespace ffwd {

/// The options of a Condition.
struct ConditionOptions {
  double weight = 1;  ///< A factor for its cost.
};

namespace detail {

template <class T>
concept FormulaResult = std::convertible_to<T, Symbol> || requires(const T& residuals) {
  { *std::begin(residuals) } -> std::convertible_to<Symbol>;
};

struct ConditionData {
  std::function<List<Symbol>(const Solution&, const PointColumns&, const PointColumns&)> trace;
  double weight = 1;
  Buffer<double> points{};  // a row for each point: its coordinates, and then its values
  Index point_count = 0;
  Index coordinate_count = 0;
  Index value_count = 0;

  Block<double> get_points() const {
    const Index cols = coordinate_count + value_count;
    return {points.data(), point_count, cols, cols};
  }
};

template <FormulaResult T>
List<Symbol> to_residuals(const T& result) {
  if constexpr (std::convertible_to<T, Symbol>)
    return List<Symbol>(1, result);
  else
    return List<Symbol>(std::begin(result), std::end(result));
}

template <class S>
PointTerm<S>* make_condition_term(const std::shared_ptr<ConditionData>& condition, Index index);

}  // namespace detail

/// `formula(u, x)` returns one residual, or an array of them.
template <class F>
concept ConditionFormula = detail::FormulaResult<
    std::invoke_result_t<const F&, const detail::Solution&, const detail::PointColumns&>>;

/// `formula(u, x, v)` returns one residual, or an array of them.
template <class F>
concept ConditionFormulaWithValues = detail::FormulaResult<std::invoke_result_t<
    const F&, const detail::Solution&, const detail::PointColumns&, const detail::PointColumns&>>;

/// A formula that should be zero at some points. Its cost is its weight times the mean, over the
/// points, of half the squares of its residuals. It keeps a copy of the points.
///
/// The formula is traced with symbols, not called for each point. `u()`, `u.d(j)` and `u.dd(j, k)`
/// are the first output and its derivatives, `u[i]` selects another output, `u.parameter(name,
/// index = 0)` is a trained parameter, and `x[j]` is a coordinate of the point.
class Condition {
 public:
  /// `points` has a column for each point.
  template <ConditionFormula F>
  Condition(const Samples<double>& points, F formula, const ConditionOptions& options = {})
      : Condition(options) {
    data_->trace = [formula = std::move(formula)](const auto& u, const auto& x, const auto& /*v*/) {
      return detail::to_residuals(formula(u, x));
    };
    store_points(points.view(), {});
  }

  /// `values` has a column for each point too, and the formula reads its row i as `v[i]`.
  template <ConditionFormulaWithValues F>
  Condition(const Samples<double>& points, const Samples<double>& values, F formula,
            const ConditionOptions& options = {})
      : Condition(options) {
    data_->trace = [formula = std::move(formula)](const auto& u, const auto& x, const auto& v) {
      return detail::to_residuals(formula(u, x, v));
    };
    check_values(points, values);
    store_points(points.view(), values.view());
  }

  /// @cond INTERNAL
  template <class F>
    requires std::is_void_v<
        std::invoke_result_t<const F&, const detail::Solution&, const detail::PointColumns&>>
  Condition(const Samples<double>& /*points*/, F /*formula*/,
            const ConditionOptions& /*options*/ = {}) {
    static_assert(
        false, "a condition's formula must end in a `return` statement that gives its residuals");
  }
  template <class F>
    requires std::is_void_v<
        std::invoke_result_t<const F&, const detail::Solution&, const detail::PointColumns&,
                             const detail::PointColumns&>>
  Condition(const Samples<double>& points, const Samples<double>& /*values*/, F /*formula*/,
            const ConditionOptions& /*options*/ = {})
      : Condition(points, [](const auto& /*u*/, const auto& /*x*/) {}) {}
  /// @endcond

  /// @name Copying and moving
  /// @{

  /// A run shares ownership of the contents: an assignment affects it, and a move does not.
  Condition(const Condition& other) : data_(new detail::ConditionData(*other.data())) {}
  Condition(Condition&&) noexcept = default;
  Condition& operator=(const Condition& other) {
    if (this == &other) return *this;
    if (data_ == nullptr) data_ = std::make_shared<detail::ConditionData>();
    *data_ = *other.data();
    return *this;
  }
  /// @}

  /// Replaces the points. A run that has this condition uses them from its next epoch on.
  void set_points(const Samples<double>& points) {
    if (data()->value_count > 0)
      detail::throw_error({"set_points has ", points.count(),
                           " new points but the condition's values belong to its ",
                           data_->point_count, " old ones; call set_points(points, values)"});
    store_points(points.view(), {});
  }

  /// The same for a condition with values.
  void set_points(const Samples<double>& points, const Samples<double>& values) {
    check_values(points, values);
    if (values.features() != data()->value_count)
      detail::throw_error({"values has ", values.features(), " rows; expected ", data_->value_count,
                           ", as when the condition was constructed"});
    store_points(points.view(), values.view());
  }

  /// @cond INTERNAL
  template <std::floating_point S>
  std::unique_ptr<detail::PointTerm<S>> make_term(Index index) const {
    return std::unique_ptr<detail::PointTerm<S>>(detail::make_condition_term<S>(data(), index));
  }
  /// @endcond

 private:
  explicit Condition(const ConditionOptions& options) : data_(new detail::ConditionData) {
    detail::check_positive(options.weight, "a condition's weight");
    data_->weight = options.weight;
  }

  static void check_values(const Samples<double>& points, const Samples<double>& values) {
    if (values.count() != points.count() || values.features() == 0)
      detail::throw_error({"a condition has ", points.count(), " points but its values are ",
                           values.features(), " x ", values.count(),
                           "; expected a column for each point"});
  }

  void store_points(const detail::SampleView<double>& points,
                    const detail::SampleView<double>& values) {
    if (points.rows == 0 || !std::in_range<std::uint32_t>(points.rows))
      detail::throw_error(
          {"a condition has ", points.rows, " points but needs from 1 to ", UINT32_MAX});
    const detail::Isa isa = detail::choose_isa();
    detail::check_finite(isa, points, "a condition's points");
    if (values.cols > 0) detail::check_finite(isa, values, "a condition's values");
    data_->points.reserve(points.rows * (points.cols + values.cols));
    data_->point_count = points.rows;
    data_->coordinate_count = points.cols;
    data_->value_count = values.cols;
    const detail::Block<double> copy = data_->get_points();
    detail::copy_rows(isa, points, copy.slice(0, 0, points.rows, points.cols));
    if (values.cols > 0)
      detail::copy_rows(isa, values, copy.slice(0, points.cols, points.rows, values.cols));
  }

  const std::shared_ptr<detail::ConditionData>& data() const {
    if (data_ == nullptr) detail::throw_error({"the condition was moved from"});
    return data_;
  }

  std::shared_ptr<detail::ConditionData> data_;
};

}  // namespace ffwd

#if !defined(FFWD_COMPILED)
#include "ffwd/training/terms/condition_term.hpp"
#endif
