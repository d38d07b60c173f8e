// ffwd-small: times small networks against Eigen with compile-time sizes, interleaved on one
// thread. A cell is Eigen's time ÷ ffwd's, and then ffwd's nanoseconds for each call or sample.
#include "small.hpp"

#include <cstdio>
#include <ffwd/ffwd.hpp>
#include <memory>

#include "timing.hpp"
#include "workload.hpp"

namespace {

constexpr int sample_count = bench::small_sample_count;

// A cell takes milliseconds, and the machine's load lasts for seconds. So each keeps its fastest
// rounds over many passes through all the cells.
constexpr int pass_count = 60;
constexpr int rounds_per_pass = 10;

struct Cell {
  std::vector<std::function<void()>> callbacks;  // Eigen's variants, and then ffwd
  int call_count = sample_count;
  double eigen_seconds = ffwd::Range::unbounded;
  double ffwd_seconds = ffwd::Range::unbounded;

  void measure() {
    const std::vector<double> times = bench::measure_interleaved(callbacks, rounds_per_pass);
    eigen_seconds = std::min(eigen_seconds, *std::min_element(times.begin(), times.end() - 1));
    ffwd_seconds = std::min(ffwd_seconds, times.back());
  }

  void print(const char* prefix) const {
    std::printf("%s%.2f, %.1f", prefix, eigen_seconds / ffwd_seconds,
                ffwd_seconds * 1e9 / call_count);
  }
};

struct SmallNetwork {
  ffwd::Network<float> net;
  ffwd::Predictor<float> predictor{net};
  ffwd::Trainer<float> trainer{net, {.threads = 1}};
  Eigen::MatrixXf inputs = Eigen::MatrixXf::Random(net.input_size(), sample_count);
  Eigen::MatrixXf targets = Eigen::MatrixXf::Random(net.output_size(), sample_count);
  Eigen::MatrixXf outputs = targets;

  explicit SmallNetwork(const std::vector<ffwd::Index>& sizes)
      : net(sizes, {.hidden = ffwd::Tanh{}, .output = ffwd::Identity{}}) {}

  void train(int size) {
    for (int i = 0; i < sample_count; i += size)
      trainer.step(inputs.middleCols(i, size), targets.middleCols(i, size));
  }
};

// One cell for each of bench::small_task_names.
std::vector<Cell> make_cells(const bench::SmallCase& peer) {
  const auto network = std::make_shared<SmallNetwork>(peer.sizes);
  const auto predict = [network](std::span<const float> x, std::span<float> y) {
    network->predictor(x, y);
  };
  const std::function<void()> tasks[] = {
      [predict, predict_each = peer.predict_each] { predict_each(predict); },
      [network] { network->predictor(network->inputs, network->outputs); },
      [network] { network->train(1); }, [network] { network->train(4); }};
  std::vector<Cell> cells;
  for (std::size_t i = 0; i < peer.tasks.size(); ++i)
    cells.emplace_back(peer.tasks[i]).callbacks.push_back(tasks[i]);
  cells.back().call_count /= 4;
  return cells;
}

}  // namespace

int main() {
  const std::vector<bench::SmallCase> cases = bench::make_fixed_size_cases();
  std::vector<std::vector<Cell>> rows;
  rows.reserve(cases.size() + 1);
  for (const bench::SmallCase& peer : cases) rows.push_back(make_cells(peer));

  using enum bench::ActivationType;
  const bench::Workload online_sgd{"", {2, 4, 1}, sigmoid, sigmoid, false, 0.1, 1, sample_count};
  const auto data = bench::make_data<float>(online_sgd);
  const auto ffwd_runner = bench::make_ffwd_runner(online_sgd, data, 1);
  const auto eigen_runner = bench::native::make_eigen_runner(online_sgd, data);
  std::vector<Cell>& online_cells = rows.emplace_back();
  for (const bench::Task task : {bench::Task::epoch, bench::Task::steps})
    online_cells.push_back(
        {{[&, task] { eigen_runner->run(task); }, [&, task] { ffwd_runner->run(task); }}});

  for (int pass = 0; pass < pass_count; ++pass) {
    for (std::vector<Cell>& row : rows) {
      for (Cell& cell : row) cell.measure();
    }
  }

  std::printf("| Sizes");
  for (const char* name : bench::small_task_names) std::printf(" | %s", name);
  std::puts(" |\n|---|---|---|---|---|");
  for (std::size_t row = 0; row < cases.size(); ++row) {
    for (std::size_t i = 0; i < cases[row].sizes.size(); ++i)
      std::printf("%s%td", i == 0 ? "| " : "-", cases[row].sizes[i]);
    for (const Cell& cell : rows[row]) cell.print(" | ");
    std::puts(" |");
  }
  online_cells[0].print(
      "\nOnline SGD on 2-4-1 sigmoid, against Eigen with run-time sizes: `epoch` ");
  online_cells[1].print(" `step` ");
  std::puts("");
}
