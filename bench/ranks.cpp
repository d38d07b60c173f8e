// mpiexec -n N ffwd-ranks: throughput on N single-threaded ranks, relative to one rank.
#include <cstdio>
#include <ffwd/mpi.hpp>
#include <thread>

#include <ffwd/ffwd.hpp>
#include "timing.hpp"
#include "workload.hpp"

int main(int argc, char** argv) {
  int rank = 0;
  int rank_count = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  for (const bench::Workload& workload : {bench::Workload{.name = "wide",
                                                          .sizes = {1024, 1024, 1024, 16},
                                                          .batch_size = 512,
                                                          .sample_count = 10'240},
                                          bench::Workload{.name = "surrogate",
                                                          .sizes = {16, 64, 64, 1},
                                                          .hidden = bench::ActivationType::tanh,
                                                          .batch_size = 256,
                                                          .sample_count = 102'400}}) {
    const auto data = bench::make_data<float>(workload);
    const auto inputs = ffwd::samples(data.inputs, workload.sizes.front());
    const auto targets = ffwd::samples(data.targets, workload.sizes.back());
    ffwd::Network<float> net(workload.sizes,
                             {.hidden = workload.hidden == bench::ActivationType::tanh
                                            ? ffwd::Activation<float>(ffwd::Tanh{})
                                            : ffwd::Relu{},
                              .output = ffwd::Identity{}});
    ffwd::Network<float> serial_net = net;
    const ffwd::TrainOptions<float> options{.batch_size = workload.batch_size, .threads = 1};
    ffwd::Trainer<float> serial_trainer(serial_net, options);
    ffwd::MpiTrainer<float> mpi_trainer(net, options, MPI_COMM_WORLD);
    ffwd::Vector<float> message = ffwd::Vector<float>::Zero(net.parameter_count());

    const auto run_serial_epoch = [&] {
      if (rank == 0) serial_trainer.epoch(inputs, targets);
    };
    const auto sleep_until_barrier = [] {  // Busy-waiting would slow rank 0.
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Ibarrier(MPI_COMM_WORLD, &request);
      for (int is_complete = 0;
           MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE), is_complete == 0;)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    };
    const auto times = bench::measure_interleaved(
        {run_serial_epoch, sleep_until_barrier, [] { MPI_Barrier(MPI_COMM_WORLD); },
         [&] { mpi_trainer.epoch(inputs, targets); },
         [&] {
           MPI_Allreduce(MPI_IN_PLACE, message.data(), static_cast<int>(message.size()), MPI_FLOAT,
                         MPI_SUM, MPI_COMM_WORLD);
         }},
        7, 0.5);
    const double per_step =
        1e3 * static_cast<double>(workload.batch_size) / static_cast<double>(workload.sample_count);
    const ffwd::Vector<float> parameters = net.parameters();
    const std::uint64_t checksum =
        ffwd::detail::compute_checksum({reinterpret_cast<const char*>(parameters.data()),
                                        4 * static_cast<std::size_t>(parameters.size())},
                                       0);
    std::printf("%-9s rank %d final weight checksum %s\n", workload.name.c_str(), rank,
                ffwd::detail::to_hex(checksum).c_str());
    if (rank == 0) {
      std::printf(
          "%-9s a step: %.3f ms alone, %.3f ms on %d ranks, of which %.3f to sum %td bytes; %.2f "
          "times as fast\n",
          workload.name.c_str(), times[0] * per_step, times[3] * per_step, rank_count,
          1e3 * times[4], 4 * message.size(), rank_count * times[0] / times[3]);
    }
  }
  MPI_Finalize();
}
