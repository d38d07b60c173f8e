// Target Jacobians, for Sobolev training.
#pragma once

#include <memory>

#include "ffwd/data/samples.hpp"
#include "ffwd/runtime/checks.hpp"
#include "ffwd/training/terms/residual_term.hpp"

namespace ffwd {
namespace detail {

template <class S>
ResidualTerm<S>* make_jacobian_term(const Cost<S>& cost, double weight);

template <class S>
void check_jacobians(const SampleView<S>& jacobians, Index inputs, Index outputs,
                     std::string_view name) {
  if (jacobians.rows > 0 && jacobians.cols != outputs * inputs)
    throw_error({name, " have ", jacobians.cols, " rows but need ", outputs * inputs,
                 ": the derivatives of each of ", outputs, " outputs with respect to each of ",
                 inputs, " inputs, in a column for each sample"});
  check_finite(choose_isa(), jacobians, name);
}

inline void check_jacobian_count(Index count, Index samples, std::string_view name) {
  if (count != samples)
    throw_error({"there are ", samples, " samples but ", name, " have ", count, " columns"});
}

inline void check_jacobian_weight(double weight, bool has_jacobians) {
  check_positive(weight, "jacobian_weight");
  if (weight != 1 && !has_jacobians)
    throw_error({"jacobian_weight is ", weight, ", but there are no target_jacobians; expected 1"});
}

}  // namespace detail

/// The target Jacobians of a data set, in the user's units. Each column belongs to one sample, and
/// has the derivatives of the first output with respect to each input, then those of the second
/// output, and so on.
template <std::floating_point S>
class TargetJacobians {
 public:
  /// No Jacobians.
  TargetJacobians() = default;

  /// Copies a matrix of (outputs × inputs) rows, with one column per sample.
  template <class T>
    requires AnyExpression<T> || SampleList<T> || std::same_as<T, detail::SampleView<S>>
  TargetJacobians(const T& jacobians) : make_term_(&detail::make_jacobian_term<S>) {
    const Samples<S> samples(jacobians);
    const auto copy = std::make_shared<detail::Buffer<S>>(samples.count() * samples.features());
    values_ = {copy->data(), samples.count(), samples.features(), samples.features()};
    detail::copy_rows(detail::choose_isa(), samples.view(), values_);
    memory_ = copy;
  }

  /// @name Copying
  /// @{

  /// Copies share the values. There is no move, which would leave a dangling view.
  TargetJacobians(const TargetJacobians&) = default;
  TargetJacobians& operator=(const TargetJacobians&) = default;
  /// @}
  ~TargetJacobians() = default;

  /// Whether it holds a matrix.
  explicit operator bool() const { return make_term_ != nullptr; }

  /// @cond INTERNAL
  detail::SampleView<S> view() const { return values_; }

  // Checks the values, and gives the term that compares them with the network's, if there are any.
  std::unique_ptr<detail::ResidualTerm<S>> make_term(const detail::Model<S>& model,
                                                     const Cost<S>& cost, double weight,
                                                     std::string_view name) const {
    if (!*this) return nullptr;
    detail::check_jacobians(view(), model.inputs(), model.outputs(), name);
    std::unique_ptr<detail::ResidualTerm<S>> term(make_term_(cost, weight));
    term->refresh(model);
    return term;
  }

  // Checks the sample count, and sets data.jacobians.
  void attach(detail::Batch<S>& data, std::string_view name) const {
    if (*this) detail::check_jacobian_count(values_.rows, data.size(), name);
    data.jacobians = values_;
  }
  /// @endcond

 private:
  detail::ResidualTerm<S>* (*make_term_)(const Cost<S>&, double) = nullptr;
  std::shared_ptr<const void> memory_;
  detail::Block<S> values_;
};

}  // namespace ffwd

#if !defined(FFWD_COMPILED)
#include "ffwd/training/terms/jacobian_term.hpp"
#endif
