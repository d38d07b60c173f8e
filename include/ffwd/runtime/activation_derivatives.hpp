// The second and third derivatives of activations, as programs over z, f(z) and f'(z).
#pragma once

#include "ffwd/autodiff/program.hpp"
#include "ffwd/core/buffer.hpp"
#include "ffwd/ops/activations/activation.hpp"

namespace ffwd::detail {

// It derives them when they are first needed, and again after clear(), since an activation may be
// reassigned or may read numbers through a pointer.
template <class S>
class ActivationDerivatives {
 public:
  // After this, `activations` need no allocation unless their derivatives have more than 256
  // operations. Others that replace them are derived in turn, in the same memory.
  void reserve(const List<Activation<S>>& activations) {
    constexpr std::size_t node_count = 256;
    formula_.nodes.reserve(node_count);
    differentiator_.reserve(node_count);
    const Activation<S>* previous = nullptr;
    std::size_t change_count = 0;
    for (const Activation<S>& f : activations) {
      if (f.template is<Identity>() || !f.is_elementwise()) continue;
      if (previous == nullptr || !f.is_same(*previous)) ++change_count;
      previous = &f;
    }
    entries_.resize(change_count < 2 ? 1 : change_count < 4 ? change_count + 1 : 4);
    for (Entry& entry : entries_) entry.program.reserve(node_count);
    scratch.reserve(Program::min_scratch_size);
    may_grow_ = false;
    clear();
  }

  void clear() { used_count_ = 0; }

  // Its arrays are z, f(z), f'(z), f''(z) and, if `has_third`, f'''(z).
  const Program& get_program(const Activation<S>& f, bool has_third) {
    return find(f, has_third).program;
  }
  bool is_piecewise_linear(const Activation<S>& f) { return find(f, false).is_piecewise_linear; }

  Buffer<S> scratch;  // for running a program

 private:
  struct Entry {
    Activation<S> activation = Identity{};
    bool has_third = false;
    bool is_piecewise_linear = false;
    Program program;
  };

  const Entry& find(const Activation<S>& f, bool has_third) {
    for (Index i = 0; i < used_count_; ++i) {
      if (entries_[i].has_third == has_third && f.is_same(entries_[i].activation))
        return entries_[i];
    }
    if (used_count_ == entries_.count() && may_grow_) entries_.emplace_back();
    if (used_count_ == entries_.count()) clear();
    derive(f, has_third, entries_[used_count_]);
    return entries_[used_count_++];
  }

  FFWD_COLD void derive(const Activation<S>& f, bool has_third, Entry& entry) {
    formula_.nodes.clear();
    const Symbol z = formula_.variable(0);
    const Symbol a = formula_.variable(1);
    std::array<Symbol, 3> derivatives{1, formula_.variable(2), 0};  // of the three variables
    const auto differentiate = [&](const Symbol& y) {
      const Symbol seed = 1;
      differentiator_.differentiate(formula_, {&y, 1}, {&seed, 1});
      Symbol sum;
      for (int variable = 0; const Symbol& derivative : derivatives)
        sum += Symbol::make_operation(Operation::multiply_no_nan,
                                      differentiator_.get_adjoint(variable++), derivative);
      return sum;
    };
    derivatives[2] = differentiate(f.trace_derivative(z, a));
    const Symbol third = has_third ? differentiate(derivatives[2]) : 0;
    const std::array results{derivatives[2].get_node_index(formula_),
                             third.get_node_index(formula_)};
    entry.program.assign(formula_, std::array{0, 1, 2},
                         std::span(results).first(has_third ? 2 : 1));
    entry.activation = f;
    entry.has_third = has_third;
    entry.is_piecewise_linear = derivatives[2].is(0);
  }

  Formula formula_;
  Differentiator differentiator_;
  List<Entry> entries_;
  Index used_count_ = 0;
  bool may_grow_ = true;
};

}  // namespace ffwd::detail
