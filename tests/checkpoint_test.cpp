
#include <ffwd/io.hpp>

#include "recorded/v2_run.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace {
struct Killed {};
}  // namespace

TEMPLATE_TEST_CASE("A killed and resumed run is bitwise identical to an uninterrupted one",
                   "[checkpoint]", float, double) {
  using S = TestType;
  const Network<S> initial_net({5, 20, 3}, {.hidden = Relu{}, .output = Softmax{}});
  const auto parts = split(test::make_random_data(initial_net, 90));
  TrainOptions<S> options{
      .epochs = 40,
      .batch_size = 7,
      .optimizer = Adam{.rate = 0.03},
      .schedule = GENERATE(Schedule(OneCycle{}), Schedule(OnPlateau{.factor = 0.5, .patience = 1})),
      .dropout = 0.2,
      .validation = parts.validation,
      .early_stopping = {.patience = 6}};
  Network<S> uninterrupted = initial_net;
  const History expected = train(uninterrupted, parts.train, options);
  REQUIRE(expected.epochs.size() > 6);

  // Each attempt throws in its third epoch, after it has saved two.
  const test::TemporaryDirectory directory;
  int epochs_run = 0;
  options.on_epoch = [&](const EpochReport&) {
    if (++epochs_run % 3 == 0) throw Killed{};
  };
  std::optional<History> history;
  Network<S> net = initial_net;
  while (!history) {
    try {
      net = initial_net;
      history = train(net, parts.train, options, {.path = directory / "run"});
    } catch (const Killed&) {
      REQUIRE(epochs_run < 100);
    }
  }
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(uninterrupted));
  CHECK(history->best_epoch == expected.best_epoch);
  REQUIRE(history->epochs.size() == expected.epochs.size());
  CHECK(history->epochs[1].validation_cost == expected.epochs[1].validation_cost);

  net = initial_net;
  train(net, parts.train, options, {.path = directory / "run"});
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(uninterrupted));
  CHECK(test::flatten_parameters(load<S>(directory / "run")) ==
        test::flatten_parameters(uninterrupted));
}

TEST_CASE("Another run's checkpoint is rejected and left unchanged", "[checkpoint]") {
  Network<float> net({2, 3, 1});
  Dataset<float> data = test::make_random_data(net, 20);
  const test::TemporaryDirectory directory;
  const Checkpoint checkpoint{directory / "run"};
  train(net, data, {}, checkpoint);
  const std::string bytes = test::read_file_bytes(checkpoint.path);
  const Network<float> before = net;

  CHECK_THROWS_ERROR("differs in batch_size", train(net, data, {.batch_size = 5}, checkpoint));
  CHECK_THROWS_ERROR("differs in optimizer",
                     train(net, data, {.optimizer = Adam{.beta1 = 0.8}}, checkpoint));
  Network<float> other({2, 3, 1}, {.seed = 1});
  CHECK_THROWS_ERROR("other weights", train(other, data, {}, checkpoint));
  CHECK_NOTHROW(train(net, data, {}, checkpoint));
  data.inputs(1, 19) += 1;
  CHECK_THROWS_ERROR("differs in data", train(net, data, {}, checkpoint));
  CHECK_THROWS_ERROR("directory does not exist", train(net, data, {}, {directory / "no" / "run"}));
  CHECK(test::read_file_bytes(checkpoint.path) == bytes);

  save(net, checkpoint.path);
  CHECK_THROWS_ERROR("not a checkpoint", train(net, data, {}, checkpoint));
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(before));
}

TEST_CASE("A trainer that takes single steps is saved and restored", "[checkpoint]") {
  Network<float> net({2, 3, 1});
  Network<float> other({2, 3, 1}, {.seed = 1});
  const auto data = test::make_random_data(net, 20);
  const TrainOptions<float> options{.schedule = Cosine{.steps = 9}, .dropout = 0.3};
  Trainer<float> trainer(net, options);
  Trainer<float> resumed(other, options);
  trainer.step(data);
  trainer.set_rate(0.1);
  const test::TemporaryDirectory directory;
  save_checkpoint(trainer, directory / "run");
  load_checkpoint(resumed, directory / "run");
  CHECK(resumed.step(data) == trainer.step(data));
  CHECK(test::flatten_parameters(other) == test::flatten_parameters(net));
}

TEST_CASE("Several trainers and networks share one checkpoint file", "[checkpoint]") {
  struct Agent {
    explicit Agent(int seed)
        : actor({2, 3, 1}, {.seed = seed}), critic({2, 5, 1}, {.seed = seed}), target(critic) {}

    std::vector<CheckpointPart> get_parts() { return {&actor_trainer, &critic_trainer, &target}; }
    Matrix<double> run_step() {
      actor_trainer.step(test::make_random_data(actor, 9));
      critic_trainer.step(test::make_random_data(critic, 9));
      blend(target, critic, 0.1);
      return (Matrix<double>(13 + 2 * 21, 1) << test::flatten_parameters(actor),
              test::flatten_parameters(critic), test::flatten_parameters(target))
          .finished();
    }

    Network<float> actor;
    Network<double> critic, target;
    Trainer<float> actor_trainer{actor};
    Trainer<double> critic_trainer{critic, {.optimizer = AdamW{.decay_vectors = false}}};
  };
  const test::TemporaryDirectory directory;
  const test::fs::path path = directory / "agent";
  Agent saved(1);
  saved.run_step();
  save_checkpoint(saved.get_parts(), path);

  Agent resumed(2);
  Trainer<double> decaying(resumed.critic, {.optimizer = AdamW{}});
  CHECK_THROWS_ERROR("parts[1]: its run differs in decay_vectors",
                     load_checkpoint({&resumed.actor_trainer, &decaying, &resumed.target}, path));
  Network<double> wider({2, 6, 1});
  CHECK_THROWS_ERROR(
      "parts[2]: its network has a different architecture",
      load_checkpoint({&resumed.actor_trainer, &resumed.critic_trainer, &wider}, path));
  CHECK_THROWS_ERROR("parts[0]: it holds a Trainer",
                     load_checkpoint({&resumed.actor, &resumed.critic, &resumed.target}, path));
  CHECK_THROWS_ERROR("3 parts, but 2", load_checkpoint({&resumed.actor_trainer, &decaying}, path));
  CHECK_THROWS_ERROR("checkpoint of 3 parts", load_checkpoint(resumed.actor_trainer, path));
  CHECK_THROWS_ERROR("checkpoint of 3 parts", load<float>(path));
  save_checkpoint(decaying, directory / "single");
  CHECK_THROWS_ERROR("without braces", load_checkpoint({&decaying}, directory / "single"));
  CHECK(resumed.run_step() == Agent(2).run_step());  // No failed load has changed anything.

  const auto view = resumed.target.weights(0);
  load_checkpoint(resumed.get_parts(), path);
  CHECK(view == saved.target.weights(0));
  CHECK(resumed.run_step() == saved.run_step());
}

TEST_CASE("A model of format version 2 still loads, and its checkpoint resumes", "[checkpoint]") {
  const test::fs::path recorded = FFWD_TESTS_DIRECTORY "/recorded";
  const Network<double> finished = load<double>(recorded / "v2-finished.safetensors");
  CHECK(std::abs(mean_cost(finished, v2::make_data()) - 0.34239240977723279) < 1e-12);

  const test::TemporaryDirectory directory;
  test::fs::copy(recorded / "v2-paused.safetensors", directory / "run");
  Network<double> net = v2::make_network();
  int epoch_count = 0;
  train(net, v2::make_data(), v2::make_options(),
        {.path = directory / "run", .on_saved = [&](const EpochReport&) { ++epoch_count; }});
  CHECK(epoch_count == 3);
  CHECK(test::compute_max_relative_error(test::flatten_parameters(net),
                                         test::flatten_parameters(finished)) < 1e-4);
}

TEST_CASE("A checkpoint of format version 1 still resumes", "[checkpoint]") {
  const std::string path = FFWD_TESTS_DIRECTORY "/recorded/v1-checkpoint.safetensors";
  Network<float> net = load<float>(path);
  Trainer<float> trainer(net);
  load_checkpoint(trainer, path);
  CHECK(trainer.rate() == 0.125);

  const test::TemporaryDirectory directory;
  const test::fs::path recorded = FFWD_TESTS_DIRECTORY "/recorded";
  const Matrix<double> expected =
      test::flatten_parameters(load<float>(recorded / "v1-finished.safetensors"));
  const Dataset<float> validation = v1::data(40, 9);
  for (const std::string name : {"v1-paused.safetensors", "v1-finished.safetensors"}) {
    test::fs::copy(recorded / name, directory / name);
    net = v1::network();
    int epochs_run = 0;
    const History history =
        train(net, v1::data(0, 40), v1::options(validation),
              {.path = directory / name, .on_saved = [&](const EpochReport&) { ++epochs_run; }});
    CHECK(epochs_run == (name == "v1-paused.safetensors" ? 5 : 0));
    CHECK(history.epochs.size() == 8);
    CHECK(test::compute_max_relative_error(test::flatten_parameters(net), expected) < 1e-5);
  }
}

TEST_CASE("Random pauses, kills, stops and extensions match an uninterrupted run", "[checkpoint]") {
  const Network<float> initial_net({4, 12, 2}, {.hidden = Tanh{}, .output = Identity{}});
  const auto parts = split(test::make_random_data(initial_net, 40));
  const Schedule schedules[] = {{}, StepDecay{0.5, 3}, OnPlateau{0.5, 1}, OneCycle{}};
  detail::Random random(5);
  for (int trial = 0; trial < 40; ++trial) {
    CAPTURE(trial);
    const Index epochs = 4 + random.draw_index(12);
    const Index stop_epoch = random.draw_index(40);
    TrainOptions<float> options{
        .epochs = epochs,
        .batch_size = 5,
        .optimizer = Adam{.rate = 0.05},
        .schedule = schedules[random.draw_index(4)],
        .dropout = 0.2,
        .validation = parts.validation,
        .early_stopping = {.patience = random.draw_index(2) * (2 + random.draw_index(9))}};
    bool may_throw = false;
    options.on_epoch = [&](const EpochReport& report) {
      if (may_throw && random.draw_index(6) == 0) throw Killed{};
      return report.epoch == stop_epoch ? Control::Stop : Control::Continue;
    };
    Network<float> uninterrupted = initial_net;
    const History expected = train(uninterrupted, parts.train, options);

    const test::TemporaryDirectory directory;
    bool paused = false;
    const Checkpoint checkpoint{
        directory / "run", 1 + random.draw_index(3), [&](const EpochReport&) {
          return (paused = random.draw_index(3) == 0) ? Control::Stop : Control::Continue;
        }};
    Network<float> net = initial_net;
    const auto view = net.weights(0);
    History history;
    may_throw = true;
    for (Index planned_epochs = options.schedule.spans_run() ? epochs : 1 + random.draw_index(3),
               completed_epochs = 0;
         completed_epochs < epochs;) {
      options.epochs = planned_epochs;
      try {
        paused = false;
        history = train(net, parts.train, options, checkpoint);
        if (!paused)
          completed_epochs = std::exchange(
              planned_epochs, std::min<Index>(epochs, planned_epochs + random.draw_index(5)));
        if (random.draw_index(2) == 0) net = initial_net;  // as in a new process
      } catch (const Killed&) {
        net = initial_net;
      }
    }
    history = train(net, parts.train, options, checkpoint);
    CHECK(test::flatten_parameters(net) == test::flatten_parameters(uninterrupted));
    CHECK(view == uninterrupted.weights(0));
    CHECK(test::flatten_parameters(load<float>(checkpoint.path)) ==
          test::flatten_parameters(uninterrupted));
    CHECK(history.best_epoch == expected.best_epoch);
    CHECK(std::ranges::equal(history.epochs, expected.epochs, [](const auto& a, const auto& b) {
      return a.epoch == b.epoch && a.cost == b.cost && a.rate == b.rate &&
             a.validation_cost == b.validation_cost;
    }));
  }
}

TEST_CASE("A checkpoint never overwrites the network of a different run", "[checkpoint]") {
  Network<double> initial_net({2, 3, 1});
  const auto data = test::make_random_data(initial_net, 20);
  fit_scaling(initial_net, data.inputs);
  const test::TemporaryDirectory directory;
  TrainOptions<double> options{.layer_rates = {1, 0}};
  const auto resume = [&](Network<double> net) { train(net, data, options, {directory / "run"}); };
  resume(initial_net);

  Network<double> other = initial_net;
  other.weights(0)(0, 0) += 1e-13;
  CHECK_THROWS_ERROR("other weights", resume(other));
  other = initial_net;
  clear_scaling(other);
  fit_scaling(other, 2 * data.inputs);
  CHECK_THROWS_ERROR("differs in scaling", resume(other));
  options.epochs = 9;
  CHECK_THROWS_ERROR("differs in epochs", resume(initial_net));
  options.epochs = 10;
  options.schedule = Cosine{};
  test::fs::remove(directory / "run");
  resume(initial_net);
  options.epochs = 11;
  CHECK_THROWS_ERROR("differs in epochs", resume(initial_net));
}

TEST_CASE("A network that cannot be saved is rejected before the first epoch", "[checkpoint]") {
  Network<float> net({2, 3, 1});
  const Network<float> before = net;
  const test::TemporaryDirectory directory;
  net.class_names = {"\xFF"};
  CHECK_THROWS_ERROR("UTF-8",
                     train(net, test::make_random_data(net, 9), {}, {directory / "run", 5}));
  CHECK(test::flatten_parameters(net) == test::flatten_parameters(before));
}

TEST_CASE("A long run's checkpoints do not grow", "[checkpoint]") {
  Network<float> net({2, 4, 1});
  const auto data = test::make_random_data(net, 4);
  const test::TemporaryDirectory directory;
  std::uintmax_t max_file_size = 0;
  const Checkpoint checkpoint{directory / "run", 50, [&](const EpochReport& report) {
                                if (report.epochs_left > 0)
                                  max_file_size = std::max(max_file_size,
                                                           test::fs::file_size(directory / "run"));
                                return report.epoch == 1499 ? Control::Stop : Control::Continue;
                              }};
  const History first = train(net, data, {.epochs = 2000}, checkpoint);
  const bool log_is_lost = GENERATE(false, true);
  if (log_is_lost) REQUIRE(test::fs::remove(directory / "run.ffwd-reports"));
  const History history = train(net, data, {.epochs = 2000}, checkpoint);
  CHECK(max_file_size < 8000);
  CHECK(history.epochs.back().epoch == 1999);
  CHECK((history.epochs.size() == 2000) != log_is_lost);
  CHECK(history.epochs[history.epochs.size() - 500].epoch == 1500);
  if (!log_is_lost) CHECK(history.epochs[7].cost == first.epochs[7].cost);
  CHECK(std::distance(test::fs::directory_iterator(directory.path()), {}) == 1);
}
