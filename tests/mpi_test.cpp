// Run under mpiexec. Every rank generates the full data set, to compare with a serial run.
#include <Eigen/SparseCore>
#include <ffwd/conditions.hpp>
#include <ffwd/mpi.hpp>

#include "support/files.hpp"
#include "support/layered.hpp"
#include "support/support.hpp"

namespace {

struct World {
  int rank = 0;
  int size = 0;
  World() {
    int provided = 0;
    MPI_Init_thread(
        nullptr, nullptr,
        std::getenv("FFWD_MPI_SINGLE") == nullptr ? MPI_THREAD_FUNNELED : MPI_THREAD_SINGLE,
        &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }
  ~World() { MPI_Finalize(); }
  bool is_last() const { return rank == size - 1; }
};
const World world;

// Shards have unequal sizes. With several ranks, the shard of `empty_rank` is empty.
template <class S>
Dataset<S> get_local_shard(const Dataset<S>& data, int empty_rank = -1) {
  const auto get_cumulative_weight = [&](int rank) {
    Index weight = 0;
    for (int other = 0; other < rank; ++other)
      weight += other == empty_rank && world.size > 1 ? 0 : 1 + 2 * other;
    return weight;
  };
  const Index first =
      data.inputs.cols() * get_cumulative_weight(world.rank) / get_cumulative_weight(world.size);
  const Index count = data.inputs.cols() * get_cumulative_weight(world.rank + 1) /
                          get_cumulative_weight(world.size) -
                      first;
  if (count == 0) return {};
  return {data.inputs.middleCols(first, count), data.targets.middleCols(first, count)};
}

template <class S>
bool is_identical_on_all_ranks(const Network<S>& net) {
  Matrix<double> root_parameters = test::flatten_parameters(net);
  MPI_Bcast(root_parameters.data(), static_cast<int>(root_parameters.size()), MPI_DOUBLE, 0,
            MPI_COMM_WORLD);
  return root_parameters == test::flatten_parameters(net);
}

}  // namespace

TEMPLATE_TEST_CASE("A distributed step equals a serial step on the full batch", "", float, double) {
  using S = TestType;
  Network<S> serial_net = GENERATE(true, false)
                              ? test::make_layered_network<S>(0)
                              : Network<S>({6, 40, 3}, {.hidden = Tanh{}, .output = Identity{}});
  Network<S> net = serial_net;
  const auto data = test::make_random_data(net, GENERATE(3, 700));
  const auto shard = get_local_shard(data, GENERATE(-1, 0, 1));
  fit_scaling(serial_net, data);
  fit_scaling(net, shard, MPI_COMM_WORLD);

  const TrainOptions<S> options{.optimizer = Sgd{.rate = 0.1, .momentum = 0.9},
                                .l2 = 0.01,
                                .dropout = 0.2,
                                .clip_norm = GENERATE(0.0, 0.1)};
  Trainer<S> serial_trainer(serial_net, options);
  MpiTrainer<S> mpi_trainer(net, options, MPI_COMM_WORLD);
  for (int step = 0; step < 3; ++step)
    CHECK(std::abs(mpi_trainer.step(shard) - serial_trainer.step(data)) < test::tolerance<S>);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(serial_net)) <
        test::tolerance<S>);
  CHECK(is_identical_on_all_ranks(net));
}

TEST_CASE("BatchNorm uses the statistics of all ranks, even if one has no samples") {
  const Shared<double> shared{Dense{9, Tanh{}}, BatchNorm{}};
  Network<double> serial_net(3, {BatchNorm{}, Dense{9}, shared, Dropout{0.2}, shared, Dense{2}});
  Network<double> net = serial_net;
  const auto data = test::make_random_data(net, GENERATE(4, 300));
  const auto shard = get_local_shard(data, GENERATE(-1, 0, 1));
  Trainer<double> serial_trainer(serial_net);
  MpiTrainer<double> mpi_trainer(net, {}, MPI_COMM_WORLD);
  for (int step = 0; step < 3; ++step)
    CHECK(std::abs(mpi_trainer.step(shard) - serial_trainer.step(data)) < 1e-11);
  for (const std::string& name : net.tensor_names())
    CHECK((net.tensor(name) - serial_net.tensor(name)).norm() < 1e-10);
}

TEST_CASE("A distributed step on sparse inputs and labels equals a serial dense step") {
  Network<double> serial_net({50, 20, 3}, {.output = Softmax{}});
  Network<double> net = serial_net;
  const Matrix<double> inputs = test::make_random_matrix<double>(50, 4 * Index{world.size}, 1, 0.1);
  std::vector<int> labels(static_cast<std::size_t>(inputs.cols()));
  for (int i = 0; int& label : labels) label = i++ % 3;
  const Index first = 4 * Index{world.rank};
  const Eigen::SparseMatrix<double> local_inputs = inputs.middleCols(first, 4).sparseView();

  const TrainOptions<double> options{.optimizer = SparseAdam{.rate = 0.1}};
  Trainer<double> serial_trainer(serial_net, options);
  MpiTrainer<double> mpi_trainer(net, options, MPI_COMM_WORLD);
  for (int step = 0; step < 3; ++step) {
    serial_trainer.step(inputs, one_hot<double>(labels, 3));
    mpi_trainer.step(local_inputs, std::span(labels.data() + first, 4));
  }
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(serial_net)) < 1e-10);
}

TEST_CASE("Soap and weight averaging keep ranks identical, and apply averages gradients") {
  Network<double> serial_net({2, 3}, {.output = Tanh{}});
  Network<double> net = serial_net;
  const auto data = test::make_random_data(net, 60);
  const TrainOptions<double> options{.optimizer = Soap{.epsilon = 1e-6, .refresh = 2},
                                     .average = 0.5};
  Trainer<double> serial_trainer(serial_net, options);
  MpiTrainer<double> mpi_trainer(net, options, MPI_COMM_WORLD);
  for (int step = 0; step < 5; ++step) {
    serial_trainer.step(data);
    mpi_trainer.step(get_local_shard(data, -1));
  }
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(serial_net)) < 1e-8);
  CHECK(is_identical_on_all_ranks(net));

  Trainer<double>(serial_net, {.optimizer = Sgd{}})
      .step(data.inputs.leftCols(world.size), data.targets.leftCols(world.size));
  MpiTrainer<double>(net, {.optimizer = Sgd{}}, MPI_COMM_WORLD)
      .apply(gradient(net, data.inputs.col(world.rank), data.targets.col(world.rank)));
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(serial_net)) < 1e-8);
}

TEST_CASE("An epoch visits every sample once, and validation covers all ranks") {
  Network<double> net({3, 8, 1});
  const auto data = test::make_random_data(net, 101);
  const auto validation_shard = get_local_shard(data, 1);
  MpiTrainer<double> trainer(net,
                             {.epochs = 9,
                              .batch_size = GENERATE(1, 7),
                              .validation = validation_shard,
                              .early_stopping = {.patience = 2}},
                             MPI_COMM_WORLD);
  const auto shard = get_local_shard(data, GENERATE(-1, 0));
  trainer.set_rate(0);
  const History history = trainer.train(shard);
  CHECK(history.epochs.size() == 3);
  CHECK(std::abs(history.epochs[0].cost - mean_cost(net, data)) < 1e-12);
  CHECK(std::abs(history.epochs[0].validation_cost.value_or(0) - mean_cost(net, data)) < 1e-12);
  trainer.set_rate(0.01);
  CHECK(trainer.train(shard).epochs.back().cost < history.epochs[0].cost);
  CHECK(is_identical_on_all_ranks(net));
}

TEST_CASE("Distributed conditions equal serial ones on all the points, and resume") {
  Network<double> initial_net({2, 6, 1}, {.hidden = Tanh{}, .output = Identity{}});
  initial_net.add_parameter("k", 1, 0.5);
  const auto data = test::make_random_data(initial_net, 90);
  const auto shard = get_local_shard(data);
  const auto data_shard = get_local_shard(data, 0);
  const auto formula = [](const auto& u, const auto& /*x*/, const auto& v) {
    return u.d(1) - u.parameter("k") * u.dd(0, 0) - v[0];
  };
  Network<double> serial_net = initial_net;
  Network<double> net = initial_net;
  TrainOptions<double> options{.epochs = 4, .batch_size = 90, .optimizer = Sgd{.rate = 0.1}};
  const History expected =
      train(serial_net, data, Condition(data.inputs, data.targets, formula), options);
  const History history = train(net, data_shard, Condition(shard.inputs, shard.targets, formula),
                                options, MPI_COMM_WORLD);
  CHECK(test::compute_max_relative_error(net.parameters(), serial_net.parameters()) < 1e-12);
  CHECK(std::abs(history.epochs[3].condition_costs[0] - expected.epochs[3].condition_costs[0]) <
        1e-12);

  // Only rank 0 uses its path.
  const test::TemporaryDirectory directory;
  const auto run = [&](Index epochs, const Checkpoint& checkpoint) {
    Condition condition(shard.inputs, shard.targets, formula);
    const auto resample = [&](const EpochReport& report) {
      condition.set_points(shard.inputs / static_cast<double>(report.epoch + 2), shard.targets);
    };
    net = initial_net;
    train(net, condition, {.epochs = epochs, .batch_size = 2, .on_epoch = resample}, MPI_COMM_WORLD,
          checkpoint);
    return net.parameters();
  };
  run(2, {.path = directory / "run"});
  CHECK(run(4, {.path = directory / "run"}) == run(4, {}));
  CHECK(is_identical_on_all_ranks(net));
  if (world.size == 1) return;
  const Condition mismatched(shard.inputs, shard.targets, formula, {.weight = 1.0 + world.rank});
  CHECK_THROWS_ERROR("weights of its conditions", train(net, mismatched, {}, MPI_COMM_WORLD));
}

TEST_CASE("An exception on one rank is rethrown on all ranks") {
  Network<float> net({3, 8, 1}, {.hidden = Identity{}, .output = Identity{}});
  const Network<float> initial_net = net;
  auto shard = get_local_shard(test::make_random_data(net, 200));
  const auto run = [&](const TrainOptions<float>& options) {
    return train(net, shard, options, MPI_COMM_WORLD);
  };
  const bool is_faulty_rank = world.is_last();

  CHECK_THROWS_ERROR("batch_size is 0", run({.batch_size = is_faulty_rank ? 0 : 4}));
  CHECK_THROWS_ERROR("user exception", run({.transform = [&](auto, auto, auto) {
                       if (is_faulty_rank) throw Error("user exception");
                     }}));
  if (world.size > 1) {
    CHECK_THROWS_ERROR("from rank 0 in epochs", run({.epochs = is_faulty_rank ? 1 : 2}));
    CHECK_THROWS_ERROR("rate or schedule",
                       run({.schedule = [&](Index) { return is_faulty_rank ? 1 : 0.5; }}));
    Network<float> other({3, 8, 1}, {.seed = world.rank});
    CHECK_THROWS_ERROR("starting weights", train(other, shard, {}, MPI_COMM_WORLD));
    MpiTrainer<float> trainer(net, {}, MPI_COMM_WORLD);
    const auto check_mismatch_detected = [&](const auto& change) {
      if (is_faulty_rank) change();
      CHECK_THROWS_ERROR("networks differ", trainer.step(shard));
      CHECK_THROWS_ERROR("networks differ", trainer.train(shard));
      net = initial_net;
    };
    check_mismatch_detected([&] { net.biases(1)(0) = 1; });
    check_mismatch_detected([&] { fit_scaling(net, shard); });
    check_mismatch_detected([&] { net.set_activation(0, Relu{}); });
    CHECK_THROWS_ERROR("different collective calls",
                       is_faulty_rank ? trainer.step(shard) : trainer.train(shard).epochs[0].cost);
  }
  if (is_faulty_rank) shard.inputs(2, 5) = test::nan<float>;
  CHECK_THROWS_ERROR("sample 5, feature 2", run({}));
  CHECK_THROWS_ERROR("sample 5, feature 2", fit_scaling(net, shard, MPI_COMM_WORLD));
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(initial_net));

  if (is_faulty_rank) shard.inputs(2, 5) = 1e30F;
  CHECK_THROWS_AS(run({}), Diverged);
  CHECK(is_identical_on_all_ranks(net));
  shard = get_local_shard(test::make_random_data(net, 200));
  CHECK(run({.on_epoch = [&](const EpochReport&) {
          return is_faulty_rank ? Control::Stop : Control::Continue;
        }}).epochs.size() == 1);
  shard = {};
  CHECK_THROWS_ERROR("no samples", run({}));
}

TEST_CASE("A killed run resumes from its checkpoint") {
  const Network<float> initial_net({3, 8, 1});
  auto shard = get_local_shard(test::make_random_data(initial_net, 200));
  TrainOptions<float> options{.batch_size = 8, .dropout = 0.1};
  Network<float> uninterrupted_net = initial_net;
  train(uninterrupted_net, shard, options, MPI_COMM_WORLD);

  const test::TemporaryDirectory directory;  // different on each rank
  int epoch_count = 0;
  options.on_epoch = [&](const EpochReport&) {
    if (++epoch_count == 4 && world.is_last()) throw Error("killed");
  };
  Network<float> net = initial_net;
  CHECK_THROWS_ERROR("killed", train(net, shard, options, MPI_COMM_WORLD, {directory / "run"}));
  net = initial_net;
  train(net, shard, options, MPI_COMM_WORLD, {directory / "run"});
  CHECK(epoch_count == 11);
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(uninterrupted_net));
  if (world.is_last()) shard.inputs(0) += 1;
  CHECK_THROWS_ERROR("differs in data",
                     train(net, shard, options, MPI_COMM_WORLD, {directory / "run"}));
}

TEST_CASE("threads > 1 throws under MPI_THREAD_SINGLE", "[level]") {
  int level = 0;
  MPI_Query_thread(&level);
  Network<float> net({3, 1});
  CHECK_THROWS_ERROR(level == MPI_THREAD_SINGLE ? "MPI_THREAD_FUNNELED" : "nothing was thrown",
                     MpiTrainer<float>(net, {.threads = 2}, MPI_COMM_WORLD));
  CHECK_NOTHROW(MpiTrainer<float>(net, {}, MPI_COMM_WORLD));
}
