// Each rank runs its own simulations, and together they train one surrogate of them.
//
//   mpiexec -n 2 distributed
#include <cmath>
#include <ffwd/ffwd.hpp>
#include <ffwd/mpi.hpp>
#include <iostream>
#include <random>

// A placeholder for an expensive simulation: a damped spring's position, as a function of stiffness
// and time.
ffwd::Dataset<float> simulate(int run_count, std::mt19937& random) {
  ffwd::Dataset<float> data{ffwd::Matrix<float>(2, run_count), ffwd::Matrix<float>(1, run_count)};
  std::uniform_real_distribution<float> uniform;
  for (int i = 0; i < run_count; ++i) {
    const float stiffness = 10 + 40 * uniform(random);
    const float time = uniform(random);
    data.inputs.col(i) << stiffness, time;
    data.targets(i) = std::exp(-time) * std::cos(std::sqrt(stiffness) * time);
  }
  return data;
}

int main(int argc, char** argv) {
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  std::mt19937 random(static_cast<unsigned>(rank));
  const auto shard = simulate(5000, random);
  const auto validation_shard = simulate(500, random);

  ffwd::Network<float> net({2, 64, 64, 1}, {.hidden = ffwd::Tanh{}, .output = ffwd::Identity{}});
  ffwd::fit_scaling(net, shard, MPI_COMM_WORLD);
  const ffwd::History history = ffwd::train(net, shard,
                                            {.epochs = 30,
                                             .optimizer = ffwd::Adam{.rate = 0.01},
                                             .schedule = ffwd::Cosine{},
                                             .validation = validation_shard},
                                            MPI_COMM_WORLD);

  if (rank == 0)
    std::cout << "Held-out cost: " << history.epochs.back().validation_cost.value_or(0) << '\n';
  MPI_Finalize();
}
