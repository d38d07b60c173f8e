// The arguments with which a condition's formula is traced.
#pragma once

#include "ffwd/autodiff/formula.hpp"
#include "ffwd/core/count.hpp"
#include "ffwd/graph/parameter_store.hpp"

namespace ffwd::detail {

// A variable of the formula is identified by an output index and the indices of the inputs with
// respect to which it is differentiated, with -1 for none. For any other variable, one of these
// tags replaces the output index.
inline constexpr int point_variable = -1;      // a column of the point: a coordinate or a value
inline constexpr int parameter_variable = -2;  // an offset in the ParameterStore

inline int check_formula_index(Index index, Index size, std::string_view noun,
                               std::string_view owner = "the network's") {
  if (index < 0 || index >= size)
    throw_error({"the formula reads ", noun, " ", index, " but ", owner, " ", noun,
                 "s run from 0 to ", size - 1});
  return static_cast<int>(index);
}

// A formula's `u`. It stands for the first output, and u[i] for any.
class Solution {
 public:
  Solution(Formula& formula, Index input_size, Index output_size, const ParameterLayout& parameters)
      : formula_(&formula),
        input_size_(input_size),
        output_size_(output_size),
        parameters_(&parameters) {}

  Symbol operator()() const { return formula_->variable(output_); }
  Symbol d(Count j) const { return formula_->variable(output_, check_input(j)); }
  Symbol dd(Count j, Count k) const {
    return formula_->variable(output_, check_input(min_index(j, k)), check_input(max_index(j, k)));
  }
  Solution operator[](Count i) const {
    Solution other = *this;
    other.output_ = check_formula_index(i, output_size_, "output");
    return other;
  }

  // Element `index` of net.tensor(name), in column-major order.
  Symbol parameter(std::string_view name, Count index = 0) const {
    const ParameterInfo& tensor = parameters_->get_tensor(name);
    if (!tensor.is_trained())
      throw_error({"the formula reads tensor '", name,
                   "', which is a buffer; expected a trained parameter"});
    const Index i = check_formula_index(
        index, tensor.rows * tensor.cols, "element",
        str_cat({"parameter '", name, "' has a size of ", tensor.rows * tensor.cols, ", so its"}));
    return formula_->variable(
        parameter_variable,
        static_cast<int>(tensor.offset + i / tensor.cols * tensor.stride + i % tensor.cols));
  }

 private:
  int check_input(Index j) const { return check_formula_index(j, input_size_, "input"); }

  Formula* formula_;
  Index input_size_;
  Index output_size_;
  const ParameterLayout* parameters_;
  int output_ = 0;
};

// A formula's `x` or `v`: a range of the columns of its point.
class PointColumns {
 public:
  PointColumns(Formula& formula, Index size, Index first_col = 0)
      : formula_(&formula), size_(size), first_col_(static_cast<int>(first_col)) {}

  Symbol operator[](Count j) const {
    return formula_->variable(
        point_variable,
        first_col_ + (first_col_ == 0 ? check_formula_index(j, size_, "input")
                                      : check_formula_index(j, size_, "value", "the condition's")));
  }
  Index size() const { return size_; }

 private:
  Formula* formula_;
  Index size_;
  int first_col_;
};

}  // namespace ffwd::detail
