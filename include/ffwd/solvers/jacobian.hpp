// The Jacobian J of a problem's residuals, as an operator. If J fits in max_elements, it is
// computed once for each point. Otherwise each product recomputes it, one window at a time.
#pragma once

#include "ffwd/kernels/gemm/gemm.hpp"
#include "ffwd/solvers/residual_evaluator.hpp"

namespace ffwd::detail {

template <class S>
class Jacobian {
 public:
  static constexpr Index default_max_elements = Index{1} << 25;  // 256 MB

  Jacobian(Problem<S>& problem, ResidualEvaluator<S>& evaluator,
           Index max_elements = default_max_elements)
      : evaluator_(evaluator),
        threads_(problem.threads),
        isa_(problem.model.isa),
        max_elements_(max_elements) {}

  Index row_count() const { return evaluator_.row_count(); }
  Index col_count() const { return evaluator_.col_count(); }

  // Selects the point at which J is taken.
  void set_weights(const Vector<double>& weights) {
    weights_ = weights;
    if (is_stored()) compute_window(0, evaluator_.block_count(), 0, col_count());
  }

  // Calls visit(rows, first_row) for windows of whole rows that cover J.
  void for_each_row_window(const FunctionRef<void(const Block<double>&, Index)>& visit) {
    if (is_stored()) return visit(window_, 0);
    const Index max_rows = max_elements_ / 8 / col_count();
    for (Index first = 0, end = 0; first < evaluator_.block_count(); first = end) {
      const Index first_row = evaluator_.get_first_row(first);
      for (++end; end < evaluator_.block_count(); ++end) {
        if (evaluator_.get_first_row(end + 1) - first_row > max_rows) break;
      }
      visit(compute_window(first, end, 0, col_count()), first_row);
    }
  }

  // Calls visit(columns, first_col) for windows of whole columns that cover J.
  void for_each_column_window(const FunctionRef<void(const Block<double>&, Index)>& visit) {
    if (is_stored()) return visit(window_, 0);
    const Index size = get_balanced_block_size(
        col_count(), max_index(1, max_elements_ / row_count()), cache_line_elements<double>);
    for (Index col = 0; col < col_count(); col += size)
      visit(compute_window(0, evaluator_.block_count(), col, min_index(size, col_count() - col)),
            col);
  }

  // J x
  Vector<double> multiply(const Vector<double>& x) {
    Vector<double> product(row_count());
    load_operand(x);
    sum_over_rows([&](const Block<double>& rows, Index first_row, TaskMemory& memory) {
      std::copy_n(multiply_rows(rows, memory), rows.rows, &product[first_row]);
    });
    return product;
  }

  // Jᵀ y
  Vector<double> multiply_transposed(const Vector<double>& y) {
    return sum_over_rows([&](const Block<double>& rows, Index first_row, TaskMemory& memory) {
      add_weighted_rows(rows, &y[first_row], memory);
    });
  }

  // Jᵀ (y − J x), in one pass over J.
  Vector<double> multiply_transposed_difference(const Vector<double>& y, const Vector<double>& x) {
    load_operand(x);
    return sum_over_rows([&](const Block<double>& rows, Index first_row, TaskMemory& memory) {
      double* const difference = multiply_rows(rows, memory);
      for (Index i = 0; i < rows.rows; ++i) difference[i] = y[first_row + i] - difference[i];
      add_weighted_rows(rows, difference, memory);
    });
  }

  // The diagonal of JᵀJ.
  Vector<double> compute_squared_column_norms() {
    return sum_over_rows([](const Block<double>& rows, Index /*first_row*/, TaskMemory& memory) {
      double* const sum = memory.sum.data();
      for (Index i = 0; i < rows.rows; ++i) {
        const double* const row = rows.row(i);
        for (Index j = 0; j < rows.cols; ++j) sum[j] += row[j] * row[j];
      }
    });
  }

 private:
  static constexpr Index chunk_rows = 32;  // the rows of J in each GEMM call

  struct TaskMemory {
    Buffer<double> sum;
    Buffer<double> product{chunk_rows};
    Buffer<double> scratch;
  };

  // A GEMM reads whole packs of its right operand.
  void load_operand(const Vector<double>& x) {
    std::copy_n(x.data(), x.size(), operand_.reserve(x.size()));
  }

  double* multiply_rows(const Block<double>& rows, TaskMemory& memory) const {
    const Block<double> product{memory.product.data(), rows.rows, 1, 1};
    multiply_matrices<double>(isa_, {rows, {operand_.data(), 1}, {}, product, rows.cols},
                              memory.scratch);
    return product.data;
  }

  void add_weighted_rows(const Block<double>& rows, const double* weights,
                         TaskMemory& memory) const {
    const Block<double> sum{memory.sum.data(), 1, rows.cols, rows.stride};
    multiply_matrices<double>(isa_, {{weights, rows.rows}, rows, sum, sum, rows.rows},
                              memory.scratch);
  }

  bool is_stored() const { return row_count() <= max_elements_ / col_count(); }

  const Block<double>& compute_window(Index first_block, Index end_block, Index first_col,
                                      Index cols) {
    const Index rows = evaluator_.get_first_row(end_block) - evaluator_.get_first_row(first_block);
    window_ = {memory_.reserve(get_padded_size<double>(rows, cols)), rows, cols,
               get_padded_stride<double>(cols)};
    evaluator_.compute_jacobian(weights_, {first_block, end_block, first_col, window_});
    return window_;
  }

  // Calls add(rows, first_row, memory) for each chunk of rows, and returns the total of memory.sum.
  // Each task has its own sum, and the number of tasks depends on the shapes alone.
  Vector<double> sum_over_rows(
      const FunctionRef<void(const Block<double>&, Index, TaskMemory&)>& add) {
    constexpr Index max_task_count = 32;
    Vector<double> total = Vector<double>::Zero(col_count());
    for_each_row_window([&](const Block<double>& window, Index first_row) {
      const Index task_count = get_task_count(2 * window.rows * window.cols,
                                              min_index(max_task_count, window.rows / chunk_rows));
      if (task_memory_.count() < task_count)
        task_memory_.resize(static_cast<std::size_t>(task_count));
      threads_.reserve_threads(task_count);
      threads_.run(task_count, [&](Index task, Index /*thread_index*/) {
        TaskMemory& memory = task_memory_[task];
        clear<double>({memory.sum.reserve(window.stride), 1, window.cols, window.stride});
        const WorkPartition partition{task, task_count};
        const Index end = partition.end(window.rows, chunk_rows);
        for (Index row = partition.begin(window.rows, chunk_rows); row < end; row += chunk_rows)
          add(window.slice_rows(row, min_index(chunk_rows, end - row)), first_row + row, memory);
      });
      for (Index task = 0; task < task_count; ++task)
        total += Eigen::Map<const Vector<double>>(task_memory_[task].sum.data(), col_count());
    });
    return total;
  }

  ResidualEvaluator<S>& evaluator_;
  ThreadContext& threads_;
  Isa isa_;
  Index max_elements_;
  Vector<double> weights_;
  Buffer<double> memory_;
  Block<double> window_;
  Buffer<double> operand_;
  List<TaskMemory> task_memory_;
};

}  // namespace ffwd::detail
