// Wraps MPI's collectives so that an exception on one rank is rethrown on all ranks.
//
// Every collective begins with an all-gather of each rank's status. A rank that has thrown joins
// the next all-gather from its catch block, so the other ranks throw instead of deadlocking.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <exception>
#include <string>
#include <utility>

#include "ffwd/core/collective.hpp"
#include "ffwd/io/checkpoint/fingerprint.hpp"

namespace ffwd::detail {

template <class S>
class Communicator final : public Collective<S> {
 public:
  // Duplicates `user_comm`, to isolate ffwd's messages from the user's.
  explicit Communicator(MPI_Comm user_comm) {
    if (!is_mpi_active())
      throw_error({"MPI is not initialized, or is already finalized; call MPI_Init first"});
    if (user_comm == MPI_COMM_NULL)
      throw_error({"comm is MPI_COMM_NULL; expected a valid communicator"});
    MPI_Comm_dup(user_comm, &comm_);
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
    int value = 0;
    MPI_Comm_rank(comm_, &value);
    this->rank_ = value;
    MPI_Comm_size(comm_, &value);
    this->size_ = value;
    statuses_.resize(static_cast<std::size_t>(value));
  }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() override {
    if (is_mpi_active()) MPI_Comm_free(&comm_);
  }

  bool is_distributed() const override { return true; }

  void run_collectively(const FunctionRef<void()>& work) override {
    error_was_broadcast_ = false;
    try {
      work();
      exchange_status({.operation = Operation::finish});
    } catch (const Diverged& error) {
      broadcast_error(Operation::diverged, error.what());
      throw;
    } catch (const std::exception& error) {
      broadcast_error(Operation::failed, error.what());
      throw;
    } catch (...) {
      broadcast_error(Operation::failed, "an exception that does not derive from std::exception");
      throw;
    }
  }

  void check_models_match(const Model<S>& model, bool is_single_step) override {
    std::uint64_t activation_hash = 0;
    for (const Activation<S>& activation : model.get_activations())
      activation_hash = activation.hash(activation_hash);
    const std::uint64_t scaling_hash =
        compute_fingerprint(model.target_map, compute_fingerprint(model.input_map));
    exchange_status({.operation = Operation::compare,
                     .size = is_single_step ? 1 : 0,
                     .fingerprint = mix(mix(activation_hash, scaling_hash),
                                        compute_fingerprint(model.parameters))});
  }

  void sum(std::span<double> values) override {
    exchange_status({.operation = Operation::sum, .size = std::ssize(values)});
    all_reduce_sum(values.data(), std::ssize(values));
  }

  double sum_gradient(std::span<S> gradient, double cost, double rate) override {
    exchange_status(
        {.operation = Operation::step, .size = std::ssize(gradient), .rate = rate, .cost = cost});
    all_reduce_sum(gradient.data(), std::ssize(gradient));
    double total = 0;
    for (const RankStatus& status : statuses_) total += status.cost;
    return total;
  }

  void broadcast(std::string& text, Index root_rank) override {
    exchange_status({.operation = Operation::broadcast});
    text = broadcast_text(root_rank, std::move(text));
  }

  static bool is_mpi_active() {
    int is_initialized = 0;
    int is_finalized = 0;
    MPI_Initialized(&is_initialized);
    MPI_Finalized(&is_finalized);
    return is_initialized != 0 && is_finalized == 0;
  }

 private:
  enum class Operation : Index { sum, step, broadcast, compare, finish, failed, diverged };
  struct RankStatus {
    Operation operation;
    Index size = 0;
    double rate = 0;
    double cost = 0;
    std::uint64_t fingerprint = 0;
  };
  static constexpr Index max_message_count = Index{1} << 28;  // MPI's element counts are int.

  // The MPI standard requires a bitwise identical result on every rank.
  template <class T>
  void all_reduce_sum(T* values, Index size) {
    for (Index offset = 0; offset < size; offset += max_message_count) {
      MPI_Allreduce(MPI_IN_PLACE, values + offset,
                    static_cast<int>(min_index(max_message_count, size - offset)),
                    sizeof(T) == 4 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, comm_);
    }
  }

  std::string broadcast_text(Index root_rank, std::string text) {
    std::int64_t size = std::ssize(text);
    MPI_Bcast(&size, 1, MPI_INT64_T, static_cast<int>(root_rank), comm_);
    text.resize(static_cast<std::size_t>(size));
    for (Index offset = 0; offset < size; offset += max_message_count) {
      MPI_Bcast(text.data() + offset, static_cast<int>(min_index(max_message_count, size - offset)),
                MPI_CHAR, static_cast<int>(root_rank), comm_);
    }
    return text;
  }

  // Returns the lowest rank that has failed, or size() if none has.
  Index allgather_status(const RankStatus& local_status) {
    MPI_Allgather(&local_status, sizeof local_status, MPI_BYTE, statuses_.data(),
                  sizeof local_status, MPI_BYTE, comm_);
    return std::ranges::find_if(
               statuses_,
               [](const RankStatus& status) { return status.operation >= Operation::failed; }) -
           statuses_.begin();
  }

  void broadcast_error(Operation failure, const char* message) {
    if (!error_was_broadcast_) broadcast_text(allgather_status({.operation = failure}), message);
  }

  void exchange_status(const RankStatus& local_status) {
    error_was_broadcast_ = true;  // Every rank throws the errors below.
    if (const Index failed_rank = allgather_status(local_status); failed_rank < this->size()) {
      const std::string message =
          str_cat({"on rank ", failed_rank, ": ", broadcast_text(failed_rank, "")});
      statuses_[failed_rank].operation == Operation::diverged ? throw_error<Diverged>({message})
                                                              : throw_error({message});
    }
    for (const RankStatus& status : statuses_) {
      if (status.operation != local_status.operation || status.size != local_status.size)
        throw_error(
            {"the ranks made different collective calls; each must make the same calls, on a "
             "network of the same architecture"});
      if (status.fingerprint != local_status.fingerprint)
        throw_error(
            {"the ranks' networks differ in weights, activations or scaling; modify them "
             "identically on every rank, and pass the communicator to fit_scaling()"});
      if (status.rate != local_status.rate)
        throw_error({"the learning rate is ", local_status.rate, " on this rank but ", status.rate,
                     " on another; every rank needs the same rate or schedule"});
    }
    error_was_broadcast_ = false;
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  List<RankStatus> statuses_;
  bool error_was_broadcast_ = false;
};

}  // namespace ffwd::detail
