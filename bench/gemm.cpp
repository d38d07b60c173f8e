// ffwd-gemm: times a layer's three products against OpenBLAS, interleaved on one thread. A cell is
// OpenBLAS's time ÷ ffwd's, and then ffwd's GFLOP/s.
#include <cblas.h>

#include <array>
#include <cstdio>
#include <ffwd/core/random.hpp>
#include <ffwd/kernels/gemm/gemm.hpp>

#include "timing.hpp"

namespace {

using namespace ffwd::detail;

template <class S>
struct RandomMatrix {
  RandomMatrix(Index rows, Index cols)
      : memory(get_padded_size<S>(rows, cols)),
        block{memory.data(), rows, cols, get_padded_stride<S>(cols)} {
    Random random(1);
    for (Index i = 0; i < memory.size(); ++i) memory.data()[i] = static_cast<S>(random.uniform());
  }

  Buffer<S> memory;
  Block<S> block;
};

// c = a b, with either operand transposed.
template <class S>
void time_product(const Block<S>& a, bool transposes_a, const Block<S>& b, bool transposes_b,
                  const Block<S>& c) {
  const auto get_view = [](const StridedView<S>& x, bool transposes) {
    return transposes ? x.transposed() : x;
  };
  const GemmParams<S> p{
      get_view(a, transposes_a), get_view(b, transposes_b), {}, c, transposes_a ? a.rows : a.cols};
  const Isa isa = choose_isa();
  Buffer<S> scratch;
  const auto run_openblas = [&] {
    const auto gemm = std::get<sizeof(S) / 8>(std::pair(cblas_sgemm, cblas_dgemm));
    const auto narrow = [](Index size) { return static_cast<int>(size); };
    gemm(CblasRowMajor, transposes_a ? CblasTrans : CblasNoTrans,
         transposes_b ? CblasTrans : CblasNoTrans, narrow(c.rows), narrow(c.cols), narrow(p.k), 1,
         a.data, narrow(a.stride), b.data, narrow(b.stride), 0, c.data, narrow(c.stride));
  };
  const auto flops = static_cast<double>(2 * c.rows * c.cols * p.k);
  const auto times =
      bench::measure_interleaved({run_openblas, [&] { multiply_matrices(isa, p, scratch); }},
                                 std::clamp(static_cast<int>(1e10 / flops), 5, 100));
  std::printf(" | %.2f, %.0f", times[0] / times[1], flops / times[1] / 1e9);
}

template <class S>
void time_layer(Index batch_size, Index input_size, Index output_size) {
  const RandomMatrix<S> inputs(batch_size, input_size);
  const RandomMatrix<S> weights(input_size, output_size);
  const RandomMatrix<S> outputs(batch_size, output_size);
  const RandomMatrix<S> result(std::max(batch_size, input_size), std::max(input_size, output_size));
  const auto get_result = [&](const Block<S>& like) {
    return Block<S>{result.block.data, like.rows, like.cols, like.stride};
  };
  std::printf("| %td × %td × %td, %s", batch_size, input_size, output_size,
              sizeof(S) == 4 ? "float" : "double");
  time_product(inputs.block, false, weights.block, false, get_result(outputs.block));
  time_product(outputs.block, false, weights.block, true, get_result(inputs.block));
  time_product(inputs.block, true, outputs.block, false, get_result(weights.block));
  std::puts(" |");
}

}  // namespace

int main() {
  openblas_set_num_threads(1);
  std::printf("OpenBLAS kernels: %s\n\n", openblas_get_corename());
  std::puts("| Batch × inputs × outputs | Forward | Input gradient | Weight gradient |");
  std::puts("|---|---|---|---|");
  constexpr std::array<Index, 3> shapes[] = {{512, 1024, 1024}, {1000, 2000, 1500}, {128, 784, 512},
                                             {256, 128, 512},   {256, 512, 128},    {257, 513, 129},
                                             {32, 1000, 1000},  {128, 64, 64}};
  for (const auto& [batch_size, input_size, output_size] : shapes)
    time_layer<float>(batch_size, input_size, output_size);
  time_layer<double>(512, 1024, 1024);
}
