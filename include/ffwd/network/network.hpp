// A fully connected feedforward network.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ffwd/core/object_caches.hpp"
#include "ffwd/data/dataset.hpp"
#include "ffwd/network/gradient.hpp"
#include "ffwd/network/node.hpp"
#include "ffwd/runtime/hessian.hpp"
#include "ffwd/runtime/model_calls.hpp"

namespace ffwd {

/// The number of inputs, and then of each layer's outputs.
struct Sizes {
  detail::List<Index> values;  ///< The sizes, in order.

  /// From a braced list.
  Sizes(std::initializer_list<Count> sizes) : values(sizes.begin(), sizes.end()) {}

  /// From any range of integers.
  template <IntegerRange Integers>
  Sizes(Integers&& sizes) {  // NOLINT(bugprone-forwarding-reference-overload)
    for (const auto size : sizes) values.push_back(Count(size));
  }
};

/// The options of a network that is made from its sizes.
template <std::floating_point S>
struct NetworkOptions {
  Activation<S> hidden = Sigmoid{};  ///< The activation of every layer but the last.
  Activation<S> output = Sigmoid{};  ///< The activation of the last layer.
  Init init = Init::Auto;            ///< The distribution of the initial weights.
  Seed seed = 0;                     ///< The seed of the initial weights.
};

/// The options of `feedforward()`.
struct FeedforwardOptions {
  Count threads = 1;  ///< Maximum thread count. 0 selects it from the available cores and the work.
};

/// A function from one vector to another, with its parameters. Many threads may call the const
/// functions of one network at once.
template <std::floating_point S>
class Network {
 public:
  /// The type of its values.
  using Scalar = S;

  /// The name of each class. It is saved with the network, and affects no computation.
  std::vector<std::string> class_names;
  /// Free-form metadata. It is saved with the network, and affects no computation.
  std::map<std::string, std::string> notes;

  /// A chain of dense layers.
  explicit Network(const Sizes& sizes, const NetworkOptions<S>& options = {})
      : model_(detail::Model<S>::chain(sizes.values, options.hidden, options.output)) {
    model_.initialize(options.init, options.seed);
  }

  /// A network of `inputs` inputs that applies `layers` in order.
  Network(Count inputs, const std::vector<Layer<S>>& layers, Seed seed = 0)
      : model_(inputs, Layer<S>::to_specs(layers)) {
    model_.initialize(Init::Auto, seed);
  }

  /// A network of `inputs` inputs that computes `function`, which is called once with the input
  /// node and returns the output node.
  template <std::invocable<Node<S>> Function>
  Network(Count inputs, Function function, Seed seed = 0)
      : model_(inputs, detail::NodeOps<S>::trace(inputs, function)) {
    model_.initialize(Init::Auto, seed);
  }

  /// @name Copying and moving
  /// @{

  /// An assignment that throws leaves the network unchanged. A move allocates nothing.
  Network(const Network&) = default;
  Network(Network&&) noexcept = default;
  Network& operator=(Network&&) noexcept = default;
  Network& operator=(const Network& other) {
    if (this != &other) *this = Network(other);
    return *this;
  }
  /// @}
  ~Network() = default;

  /// The number of dense layers: 2 for 784-30-10.
  Index depth() const { return model_.parameters.layout() ? model_.depth() : 0; }
  /// The number of inputs per sample.
  Index input_size() const { return model().inputs(); }
  /// The number of outputs per sample.
  Index output_size() const { return model().outputs(); }
  /// The number of trained values.
  Index parameter_count() const { return model().layout().trained_count; }

  /// Every trained value, layer by layer: the weights column after column and then the biases, or a
  /// norm's gains and then its shifts.
  Vector<S> parameters() const { return detail::flatten(model().parameters); }

  /// Takes one column in the order of parameters().
  void set_parameters(const Samples<S>& values) {
    if (values.count() != 1 || values.features() != parameter_count())
      detail::throw_error({"the parameters are ", values.features(), " x ", values.count(),
                           " but must be one column of ", parameter_count()});
    detail::check_finite(model_.isa, values.view(), "the parameters");
    const detail::Buffer<S> copy(parameter_count());
    detail::copy_rows<S>(model_.isa, values.view(), {copy.data(), 1, copy.size(), copy.size()});
    model_.parameters.for_each([next = copy.data()](S& value) mutable { value = *next++; });
  }

  /// @name Views of dense layer l
  /// @{

  /// `l` counts from 0. The weights are outputs × inputs. A write is seen by the next call.
  MatrixView<S> weights(Count l) & {
    return detail::make_matrix_view(model().parameters.weights(l));
  }
  VectorView<S> biases(Count l) & { return detail::make_vector_view(model().parameters.biases(l)); }
  ConstMatrixView<S> weights(Count l) const& {
    return detail::make_const_view(model().parameters.weights(l));
  }
  ConstVectorView<S> biases(Count l) const& {
    const detail::Block<S> block = model().parameters.biases(l);
    return {block.data, block.cols};
  }
  void weights(Count) const&& = delete;  // would dangle
  void biases(Count) const&& = delete;
  /// @}

  /// The names of all tensors, trained or not, such as "0.weight" and "2.running_mean".
  std::vector<std::string> tensor_names() const {
    std::vector<std::string> names;
    for (const detail::ParameterInfo& info : model().layout().tensors) names.push_back(info.name);
    return names;
  }

  /// @name A view of any tensor
  /// @{

  /// Weights are outputs × inputs, an Embedding has a column for each index, and a vector is one
  /// column. A write is seen by the next call.
  MatrixView<S> tensor(std::string_view name) & {
    return detail::make_matrix_view(model().parameters[model().layout().get_tensor(name)],
                                    "weights are outputs x inputs, and a vector is one column");
  }
  ConstMatrixView<S> tensor(std::string_view name) const& {
    return detail::make_const_view(model().parameters[model().layout().get_tensor(name)]);
  }
  void tensor(std::string_view) const&& = delete;  // would dangle
  /// @}

  /// Adds a trained vector that only conditions read, with every value set to `initial`. It comes
  /// before the layers in parameters(). Existing views of the network become invalid.
  void add_parameter(std::string_view name, Count size, double initial = 0) {
    model_ = model().add_parameter(detail::OpFactory<S>::make_parameter(name, size, initial));
  }

  /// The activation of dense layer `l`. The reference is valid until the next set_activation().
  const Activation<S>& activation(Count l) const {
    return *detail::find_activation(model().layers()[model().layout().get_dense_layer(l).layer]);
  }
  /// Replaces the activation of dense layer `l`.
  void set_activation(Count l, const Activation<S>& activation) {
    model_.set_activation(model().layout().get_dense_layer(l).layer, activation);
  }

  /// A copy of the dense layers from `first` up to but not including `end`, with the layers
  /// between. It keeps the scaling of each end of this network that it includes.
  Network slice(Count first, Count end) const {
    Network part(model().slice(first, end));
    if (end == depth()) part.class_names = class_names;
    return part;
  }

  /// Adds a new output layer. The inputs keep their scaling, and the targets lose theirs.
  void append(Count size, const Activation<S>& activation, Seed seed = 0) {
    model_ = model().append_layer(detail::make_dense_layer<S>(0, size, activation));
    model_.initialize(Init::Auto, seed, model_.layers().count() - 1);
    class_names.clear();
  }

  /// The outputs for each column of `inputs`: a vector for a vector, and a matrix for a matrix.
  template <SampleData Inputs>
  auto feedforward(const Inputs& inputs, const FeedforwardOptions& options = {}) const {
    const Samples<S> samples(inputs);
    detail::check_features(samples.view(), input_size(), "inputs");
    constexpr bool is_vector =
        OneSample<Inputs> || requires { requires Inputs::ColsAtCompileTime == 1; };
    std::conditional_t<is_vector, Vector<S>, Matrix<S>> outputs;
    outputs.resize(output_size(), samples.count());
    detail::ModelCalls<S>::predict(model_, samples.view(), detail::to_block(outputs),
                                   options.threads);
    return outputs;
  }

  /// feedforward(), under the name that other libraries give it.
  template <SampleData Inputs>
  auto predict(const Inputs& inputs, const FeedforwardOptions& options = {}) const {
    return feedforward(inputs, options);
  }

  /// The derivatives of one sample's outputs with respect to its inputs: outputs × inputs.
  Matrix<S> jacobian(const Samples<S>& input) const {
    Matrix<S> result(output_size(), input_size());
    detail::ModelCalls<S>::compute_jacobian(model_, input.view(), result.data());
    return result;
  }

  /// The second derivatives of one output of one sample with respect to its inputs: inputs ×
  /// inputs.
  Matrix<S> hessian(const Samples<S>& input, Count output = 0) const {
    detail::check_features(input.view(), input_size(), "inputs");
    if (input.count() != 1)
      detail::throw_error({"hessian takes one sample but was given ", input.count()});
    if (output < 0 || output >= output_size())
      detail::throw_error(
          {"output is ", Index{output}, " but the outputs run from 0 to ", output_size() - 1});
    const Vector<S> weights = Vector<S>::Unit(output_size(), output);
    Matrix<S> result(input_size(), input_size());
    detail::HessianCalls<S>::compute(model_, input.view(), detail::view_columns(weights),
                                     detail::to_block(result));
    return result;
  }

  /// The cost of one sample, and its gradient. With scaling, both are in standardized units.
  Gradient<S> backprop(const Samples<S>& input, const Targets<S>& target,
                       const Cost<S>& cost = {}) const {
    auto values = detail::ParameterStore<S>::allocate_like(model().parameters);
    const S value = detail::ModelCalls<S>::backprop(
        model_, detail::make_batch(input, target, output_size()), cost, values);
    return {std::move(values), value};
  }

  /// The calls that feedforward() makes for `sample_count` dense samples, one on each line, with
  /// their kernels, shapes and fusions. The text is for people, and may change between versions.
  std::string describe_plan(Count sample_count = 1) const {
    return detail::ModelCalls<S>::describe_inference(
        model(), detail::check_count(1, sample_count, "sample_count"));
  }

 private:
  friend struct detail::Access;

  template <std::same_as<detail::Model<S>> Model>
  explicit Network(Model model) : model_(std::move(model)) {}

  const detail::Model<S>& model() const {
    if (!model_.parameters.layout()) detail::throw_error({"the network was moved from"});
    return model_;
  }

  detail::Model<S> model_;
  mutable detail::WeakCache<const detail::Model<S>> snapshot_;  // the copy that live tapes share
};

// Gives trainers and file formats the private parts of the public types.
struct detail::Access {
  template <class Trainer>
  static auto& loop(Trainer& trainer) {
    return trainer.loop();
  }
  template <class Trainer>
  static auto& get_network(Trainer& trainer) {
    return *trainer.net_;
  }
  template <class S>
  static const ParameterStore<S>& values(const Gradient<S>& gradient) {
    return gradient.values();
  }
  template <class S>
  static auto& get_snapshot_cache(const Network<S>& net) {
    return net.snapshot_;
  }
  template <class S>
  static Network<S> network(Model<S> model) {
    return Network<S>(std::move(model));
  }
  template <class S>
  static const Model<S>& model(const Network<S>& net) {
    return net.model();
  }
  template <class S>
  static Model<S>& model(Network<S>& net) {
    net.model();
    return net.model_;
  }
};

}  // namespace ffwd
