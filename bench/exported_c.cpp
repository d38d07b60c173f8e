// ffwd-exported-c DIRECTORY [COMPILER]: the time of one prediction in exported C, relative to a
// Predictor's. It writes each network to DIRECTORY, compiles it there, and loads it.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <ffwd/c_export.hpp>
#include <ffwd/ffwd.hpp>

#include "timing.hpp"

namespace {

using PredictFunction = void (*)(const float*, float*);
constexpr ffwd::Index sample_count = 16;

PredictFunction compile_and_load(const std::string& command, const std::string& name,
                                 const std::string& library_path) {
  const std::string full_command =
      command + " -shared -fPIC " + name + ".c -o " + library_path + " -lm";
  // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c,concurrency-mt-unsafe)
  if (std::system(full_command.c_str()) != 0) throw ffwd::Error("failed: " + full_command);
  void* const library = dlopen(library_path.c_str(), RTLD_NOW);
  if (library == nullptr) throw ffwd::Error("cannot load " + library_path);
  return reinterpret_cast<PredictFunction>(dlsym(library, "model_predict"));
}

void print_row(const std::string& compiler, const std::vector<ffwd::Index>& sizes,
               const ffwd::Activation<float>& activation) {
  const ffwd::Network<float> net(sizes, {.hidden = activation, .output = ffwd::Identity{}});
  std::string shape;
  for (const ffwd::Index size : sizes) shape += (shape.empty() ? "" : "-") + std::to_string(size);
  const std::string name = std::string(activation.name()) + "-" + shape;
  ffwd::save_c(net, name + ".c", "model");

  const ffwd::Matrix<float> inputs = ffwd::Matrix<float>::Random(sizes.front(), sample_count);
  ffwd::Matrix<float> outputs(sizes.back(), sample_count);
  const ffwd::Index call_count = sample_count * (1 + 100'000 / (net.parameter_count() + 300));
  const auto make_callback = [&](auto predict) -> std::function<void()> {
    const auto run_calls = [&, predict] {
      for (ffwd::Index i = 0; i < call_count; ++i)
        predict(&inputs(0, i % sample_count), &outputs(0, i % sample_count));
    };
    outputs.setZero();
    run_calls();
    if (!outputs.isApprox(net.feedforward(inputs), 1e-4F))
      throw ffwd::Error("the outputs of " + name + " differ from the network's");
    return run_calls;
  };
  ffwd::Predictor<float> predictor(net, {.max_batch = 1});
  const std::vector<double> seconds = bench::measure_interleaved(
      {make_callback([&](const float* input, float* output) {
         predictor(std::span(input, static_cast<std::size_t>(sizes.front())),
                   std::span(output, static_cast<std::size_t>(sizes.back())));
       }),
       make_callback(
           compile_and_load(compiler + " -O3 -march=native", name, "./" + name + "-O3.so")),
       make_callback(compile_and_load(compiler + " -O2", name, "./" + name + "-O2.so"))},
      200);
  std::printf("| %s | %s | %.0f | %.2f | %.2f |\n", shape.c_str(),
              std::string(activation.name()).c_str(),
              seconds[0] * 1e9 / static_cast<double>(call_count), seconds[1] / seconds[0],
              seconds[2] / seconds[0]);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw ffwd::Error("usage: ffwd-exported-c DIRECTORY [COMPILER]");
  std::filesystem::create_directories(argv[1]);
  std::filesystem::current_path(argv[1]);
  std::puts(
      "| Network | Activation | Predictor, ns | -O3 -march=native ÷ Predictor | -O2 ÷ Predictor |\n"
      "|---|---|---|---|---|");
  for (const std::vector<ffwd::Index>& sizes : std::vector<std::vector<ffwd::Index>>{
           {2, 8, 1}, {8, 20, 20, 1}, {16, 64, 64, 4}, {48, 256, 128, 12}, {784, 128, 10}}) {
    for (const ffwd::Activation<float>& activation : std::vector<ffwd::Activation<float>>{
             ffwd::Tanh{}, ffwd::Relu{}, ffwd::Gelu{}, ffwd::Sigmoid{}})
      print_row(argc == 3 ? argv[2] : "cc", sizes, activation);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
