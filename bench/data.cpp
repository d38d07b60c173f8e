#include <cmath>
#include <cstdlib>
#include <ffwd/core/random.hpp>
#include <ffwd/mnist.hpp>
#include <map>

#include "workload.hpp"

namespace bench {
namespace {

// Synthetic targets are a smooth function of a few inputs, so that they are learnable.
template <class S>
Data<S> make_dense_data(const Workload& workload) {
  const std::ptrdiff_t feature_count = workload.sizes.front();
  const std::ptrdiff_t output_count = workload.sizes.back();
  Data<S> data;
  if (workload.inputs == InputType::mnist) {
    // Both implementations get huge pages, which load_mnist and NumPy also request.
    data.inputs.reserve(static_cast<std::size_t>(feature_count * workload.sample_count));
    ffwd::detail::prefer_huge_pages(data.inputs.data(), sizeof(S) * data.inputs.capacity());
    const char* const directory = std::getenv("MNIST_DIR");
    static const auto train =
        ffwd::load_mnist<S>(directory == nullptr ? "MNIST_DIR" : directory).train;
    data.inputs.assign(train.inputs.data(),
                       train.inputs.data() + feature_count * workload.sample_count);
    data.targets.assign(train.targets.data(),
                        train.targets.data() + output_count * workload.sample_count);
    return data;
  }
  ffwd::detail::Random random(1);
  for (std::ptrdiff_t sample = 0; sample < workload.sample_count; ++sample) {
    const std::ptrdiff_t hot_index = random.draw_index(static_cast<std::uint32_t>(feature_count));
    for (std::ptrdiff_t i = 0; i < feature_count; ++i) {
      const bool is_zero = workload.inputs == InputType::one_hot
                               ? i != hot_index
                               : workload.inputs == InputType::half_zero && random.uniform() < 0.5;
      data.inputs.push_back(
          is_zero ? 0
                  : static_cast<S>(workload.inputs == InputType::one_hot ? 1 : random.normal()));
    }
    const S* const x = data.inputs.data() + sample * feature_count;
    for (std::ptrdiff_t i = 0; i < output_count; ++i) {
      const S wave = std::sin(x[i % feature_count] + x[(7 * i + 3) % feature_count]);
      data.targets.push_back(workload.output == ActivationType::softmax
                                 ? S(i == hot_index % output_count)
                                 : (1 + wave) / 2);
    }
  }
  return data;
}

// Fifty words for each sample, drawn by Zipf's law.
template <class S>
Data<S> make_word_data(const Workload& workload) {
  Data<S> data;
  ffwd::detail::Random random(1);
  data.starts.push_back(0);
  for (std::ptrdiff_t sample = 0; sample < workload.sample_count; ++sample) {
    std::map<int, S> counts;
    for (int i = 0; i < 50; ++i) {
      const int word = static_cast<int>(std::pow(workload.sizes.front(), random.uniform())) - 1;
      ++counts[word];
      if (i == 0) data.labels.push_back(word % static_cast<int>(workload.sizes.back()));
    }
    for (const auto& [word, count] : counts) {
      data.rows.push_back(word);
      data.inputs.push_back(count);
    }
    data.starts.push_back(static_cast<int>(data.rows.size()));
  }
  return data;
}

}  // namespace

template <class S>
Data<S> make_data(const Workload& workload) {
  return workload.inputs == InputType::words ? make_word_data<S>(workload)
                                             : make_dense_data<S>(workload);
}

template Data<float> make_data(const Workload&);
template Data<double> make_data(const Workload&);

}  // namespace bench
