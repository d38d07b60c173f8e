#include <cmath>

#include "support/files.hpp"
#include "support/support.hpp"

namespace {

// The learning rate of each of 8 steps, measured on a bias whose gradient is always −1.
Matrix<double> measure_rates(const Schedule& schedule, bool by_epochs) {
  Network<double> net({1, 1}, {.output = Identity{}});
  const Dataset<double> data{Matrix<double>::Zero(1, 2), Matrix<double>::Constant(1, 2, 1e6)};
  std::vector<double> rates;
  const auto record_rate = [&] { rates.push_back(std::exchange(net.biases(0)(0), 0)); };
  Trainer<double> trainer(net, {.epochs = 4,
                                .batch_size = 1,
                                .cost = AbsoluteError{},
                                .optimizer = Sgd{.rate = 1},
                                .schedule = schedule,
                                .transform = [&](auto, auto, auto) { record_rate(); }});
  if (by_epochs) trainer.train(data);
  for (int i = 0; i < 8 && !by_epochs; ++i) trainer.step(data);
  record_rate();
  return samples(rates, 1).rightCols(8);
}

}  // namespace

TEST_CASE("Schedules work under step and under epoch", "[schedule]") {
  const bool by_epochs = GENERATE(true, false);
  const int steps = by_epochs ? 0 : 8;
  const Eigen::ArrayXXd t = Eigen::RowVectorXd::LinSpaced(8, 0, 7) / 8;
  CHECK(test::compute_max_relative_error(measure_rates(Cosine{.steps = steps}, by_epochs),
                                         (1 + (t * std::numbers::pi).cos()) / 2) < 1e-15);
  CHECK(measure_rates(StepDecay{.factor = 0.5, .epochs = 2, .steps = steps / 2}, by_epochs) ==
        Matrix<double>{{1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5}});
  CHECK(measure_rates([](Index step) { return static_cast<double>(step) / 8; }, by_epochs) ==
        t.matrix());
  CHECK(measure_rates(OnPlateau{.factor = 0.5, .patience = 0, .steps = 2}, by_epochs) ==
        Matrix<double>{{1, 1, 1, 1, 0.5, 0.5, 0.25, 0.25}});

  const Matrix<double> cycle = measure_rates(OneCycle{.warmup = 0.25, .steps = steps}, by_epochs);
  CHECK(test::compute_max_relative_error(cycle.leftCols(3), Matrix<double>{{0.04, 0.52, 1}}) <
        1e-15);
  CHECK(cycle(7) < 0.07);
}

TEST_CASE("A schedule of unknown length, or with a negative factor, is rejected", "[schedule]") {
  CHECK_THROWS_ERROR("give the schedule its length", measure_rates(Cosine{}, false));
  CHECK_THROWS_ERROR("give the schedule its length", measure_rates(StepDecay{}, false));
  CHECK_THROWS_ERROR("factor is -1", measure_rates([](const Progress&) { return -1.0; }, true));
}

TEST_CASE("set_rate takes effect at the next step", "[schedule]") {
  Network<double> net({1, 1}, {.output = Identity{}});
  Trainer<double> trainer(net, {.optimizer = Sgd{}});
  trainer.set_rate(0.5);
  trainer.step(Matrix<double>{{0}}, Matrix<double>{{8}});
  CHECK(net.biases(0)(0) == 4);
  CHECK_THROWS_ERROR("rate is -1", trainer.set_rate(-1));
}

TEST_CASE("ShowProgress writes one line per epoch to a file", "[schedule]") {
  const test::TemporaryDirectory directory;
  std::FILE* const file = std::fopen((directory / "log").string().c_str(), "wb");
  Network<double> net({1, 1}, {.output = Identity{}});
  train(net, Matrix<double>{{0}}, Matrix<double>{{8}},
        {.epochs = 2, .optimizer = Sgd{.rate = 0.5}, .on_epoch = ShowProgress(file)});
  std::fclose(file);
  CHECK(test::read_file_bytes(directory / "log") == "epoch 1/2  cost 32\nepoch 2/2  cost 8\n");
}

TEST_CASE("A second run restarts the schedule, even if the first stopped early", "[schedule]") {
  Network<float> net({2, 1});
  const auto data = test::make_random_data(net, 8);
  Trainer<float> trainer(net, {.schedule = OneCycle{}, .on_epoch = [](const EpochReport& report) {
                                 return report.epoch == 2 ? Control::Stop : Control::Continue;
                               }});
  trainer.train(data);
  const History second = trainer.train(data);
  const History expected = train(net, data, {.schedule = OneCycle{}});
  CHECK(std::ranges::equal(second.epochs, expected.epochs, {}, &EpochReport::rate,
                           &EpochReport::rate));
}

TEST_CASE("An exhausted schedule is rejected", "[schedule]") {
  Network<float> net({2, 1});
  const auto data = test::make_random_data(net, 8);
  Trainer<float> trainer(
      net, {.schedule = GENERATE(Schedule(Cosine{.steps = 10}), Schedule(OneCycle{.steps = 10}))});
  trainer.train(data);
  CHECK_THROWS_ERROR("learning rate is at its minimum", trainer.train(data));
  CHECK_THROWS_ERROR("learning rate is at its minimum", trainer.epoch(data));
  CHECK_THROWS_ERROR("learning rate is at its minimum", trainer.step(data));

  const auto source = [&](Index index, Dataset<float>& batch) {
    batch = data;
    return index < 3;
  };
  CHECK_THROWS_ERROR("no known length", train(net, source, {.schedule = OneCycle{}}));
  CHECK(train(net, source, {.epochs = 2, .schedule = StepDecay{0.5, 1}}).epochs[1].rate == 0.0005);
}
