// Prediction for real-time code.
#pragma once

#include <memory>

#include "ffwd/network/network.hpp"
#include "ffwd/network/precision.hpp"
#include "ffwd/runtime/inference_model.hpp"
#include "ffwd/runtime/predictor_engine.hpp"

namespace ffwd {

/// Values of S that are in memory already: an Eigen matrix, map or block, or a span, vector or
/// array.
template <class T, class S>
concept InMemory =
    (Expression<std::remove_cvref_t<T>, S> && detail::HasColumns<std::remove_cvref_t<T>>) ||
    (!Expression<std::remove_cvref_t<T>, S> && requires(T& values) {
      { std::data(values) } -> std::convertible_to<const S*>;
    });

namespace detail {

template <class T, class S>
concept HasMutableData = requires(T& values) {
  { std::data(values) } -> std::same_as<S*>;
};

template <class T>
concept MutableExpression = !Contiguous<T> && !std::is_const_v<std::remove_reference_t<T>> &&
                            (std::remove_cvref_t<T>::Flags & Eigen::LvalueBit) != 0;

}  // namespace detail

/// An InMemory type whose elements are writable.
template <class T, class S>
concept Writable = InMemory<T, S> && (detail::HasMutableData<T, S> || detail::MutableExpression<T>);

/// The options of a Predictor.
struct PredictorOptions {
  Precision precision{};  ///< The number format of its matrix products.
  Count max_batch = 0;    ///< A larger batch is split. 0 selects the size from the network.
};

/// Holds a copy of a network. Once it is made, it allocates nothing, takes no lock and makes no
/// system call. Each thread needs its own Predictor; copies share the weights.
template <std::floating_point S>
class Predictor {
 public:
  /// Copies `net`, and builds every plan.
  explicit Predictor(const Network<S>& net, const PredictorOptions& options = {})
      : inference_model_(simplify(detail::Access::model(net))),
        engine_(
            new Engine(inference_model_ ? inference_model_->model() : detail::Access::model(net),
                       options.precision.find_gemm<S>(detail::Access::model(net).isa),
                       detail::check_count(0, options.max_batch, "max_batch"))),
        requested_precision_(options.precision) {}

  /// @name Copying and moving
  /// @{

  /// Moving and swapping allocate nothing, and a swap frees nothing.
  Predictor(const Predictor& other)
      : inference_model_(other.inference_model_ ? new InferenceModel(*other.inference_model_)
                                                : nullptr),
        engine_(new Engine(other.engine())),
        requested_precision_(other.requested_precision_) {}
  Predictor& operator=(const Predictor& other) {
    if (this != &other) *this = Predictor(other);
    return *this;
  }
  Predictor(Predictor&&) noexcept = default;
  Predictor& operator=(Predictor&&) noexcept = default;
  /// @}
  ~Predictor() = default;

  /// The number of inputs per sample.
  Index input_size() const { return engine().input_size(); }
  /// The number of outputs per sample.
  Index output_size() const { return engine().output_size(); }

  /// The precision in which dense layer `l` runs.
  Precision precision(Count l) const {
    return engine().is_low_precision(l) ? requested_precision_ : Precision::Full;
  }
  /// The lowest precision in which any layer runs.
  Precision precision() const {
    return engine().is_low_precision() ? requested_precision_ : Precision::Full;
  }

  /// As Network::describe_plan(). Unlike the other functions, it allocates.
  std::string describe_plan(Count sample_count = 1) const {
    return engine().describe_plan(detail::check_count(1, sample_count, "sample_count"));
  }

  /// Takes the weights, activations and scaling of a network of the same shape.
  void update(const Network<S>& net) {
    if (inference_model_) inference_model_->update(detail::Access::model(net));
    engine().update(inference_model_ ? inference_model_->model() : detail::Access::model(net));
  }

  /// Predicts one sample or a batch. In a span the samples follow one another; in a matrix they are
  /// columns.
  template <InMemory<S> Inputs, Writable<S> Outputs>
  void operator()(const Inputs& inputs, Outputs&& outputs) {
    const S* const x = find_one_sample(inputs, input_size());
    const S* const y = find_one_sample(outputs, output_size());
    if (x != nullptr && y != nullptr) return engine_->predict_one(x, const_cast<S*>(y));
    predict_any(inputs, outputs);
  }

  /// The same for sparse inputs.
  template <SparseColumns<S> Inputs, Writable<S> Outputs>
  void operator()(const Inputs& inputs, Outputs&& outputs) {
    detail::SparseView<S> sparse_view;
    const detail::SampleView<S> x = sparse_view.view_columns(inputs);
    detail::check_features(x, input_size(), "inputs");
    engine().predict(x, view_writable(outputs, output_size(), x.rows, "outputs"));
  }

  /// Writes one sample's outputs, and their Jacobian: an Eigen matrix of outputs × inputs.
  template <InMemory<S> Input, Writable<S> Output, Writable<S> Jacobian>
    requires Expression<std::remove_cvref_t<Jacobian>, S>
  void jacobian(const Input& input, Output&& output, Jacobian&& jacobian) {
    check_size(jacobian, output_size(), "Jacobian");
    const View x = view_sample(input, input_size(), "inputs");
    engine().compute_jacobian(x, view_writable(output, output_size(), 1, "outputs"),
                              detail::view_columns(jacobian.derived()).dense());
  }

  /// The vector-Jacobian product Jᵀ g: a cost's gradient with respect to the inputs, from that with
  /// respect to the outputs.
  template <InMemory<S> Input, InMemory<S> OutputGradient, Writable<S> Result>
  FFWD_KERNEL void input_gradient(const Input& input, const OutputGradient& output_gradient,
                                  Result&& result) {
    engine().compute_input_gradient(
        view_sample(input, input_size(), "inputs"),
        view_sample(output_gradient, output_size(), "the output gradients"),
        view_writable(result, input_size(), 1, "results"));
  }

  /// Writes the Hessian of `weights`ᵀ outputs: an Eigen matrix of inputs × inputs.
  template <InMemory<S> Input, InMemory<S> Weights, Writable<S> Result>
    requires Expression<std::remove_cvref_t<Result>, S>
  void hessian(const Input& input, const Weights& weights, Result&& hessian) {
    check_size(hessian, input_size(), "Hessian");
    engine().compute_hessian(view_sample(input, input_size(), "inputs"),
                             view_sample(weights, output_size(), "the outputs' weights"),
                             detail::view_columns(hessian.derived()).dense().matrix);
  }

  /// Writes that Hessian's product with `vector`, for about the work of two gradients.
  template <InMemory<S> Input, InMemory<S> Weights, InMemory<S> Direction, Writable<S> Result>
  void hessian_product(const Input& input, const Weights& weights, const Direction& vector,
                       Result&& result) {
    engine().compute_hessian_product(view_sample(input, input_size(), "inputs"),
                                     view_sample(weights, output_size(), "the outputs' weights"),
                                     view_sample(vector, input_size(), "directions"),
                                     view_writable(result, input_size(), 1, "results"));
  }

 private:
  using InferenceModel = detail::InferenceModel<S>;
  using Engine = detail::PredictorEngine<S>;
  using View = detail::RowGatherView<S>;

  Engine& engine() const {
    if (engine_ == nullptr) detail::throw_error({"the Predictor was moved from"});
    return *engine_;
  }

  template <class Inputs, class Outputs>
  FFWD_KERNEL void predict_any(const Inputs& inputs, Outputs& outputs) {
    const View x = view_samples(inputs, input_size(), "inputs");
    engine_->predict(x, view_writable(outputs, output_size(), x.rows, "outputs"));
  }

  // Null unless `values` are one contiguous sample.
  template <class T>
  static FFWD_INLINE const S* find_one_sample(const T& values, Index features) {
    if constexpr (Expression<T, S>) {
      const View x = detail::view_columns(values.derived()).dense();
      return x.rows == 1 && x.cols == features && x.matrix.col_stride == 1 ? x.matrix.data
                                                                           : nullptr;
    } else {
      return static_cast<Index>(std::size(values)) == features ? std::data(values) : nullptr;
    }
  }

  template <class M>
  void check_size(const M& matrix, Index rows, std::string_view name) const {
    if (matrix.rows() != rows || matrix.cols() != input_size())
      detail::throw_error({"the ", name, " is ", matrix.rows(), " x ", matrix.cols(),
                           " but must be ", rows, " x ", input_size()});
  }

  template <class T>
  static FFWD_INLINE View view_samples(const T& values, Index features, std::string_view what) {
    if constexpr (Expression<T, S>) {
      // GCC would copy a named result with loads that are wider than its stores, which defeats
      // store forwarding.
      if (values.rows() != features)
        detail::check_features(detail::view_columns(values.derived()), features, what);
      return detail::view_columns(values.derived()).dense();
    } else {
      const auto size = static_cast<Index>(std::size(values));
      if (size == features) return {{std::data(values), features}, 1, features};
      if (size % features != 0)
        detail::throw_error({what, " hold ", size, " values but a sample has ", features});
      return {{std::data(values), features}, size / features, features};
    }
  }

  template <class T>
  static View view_sample(const T& values, Index features, std::string_view what) {
    const View view = view_samples(values, features, what);
    if (view.rows != 1)
      detail::throw_error({"derivatives are of one sample, but ", what, " hold ", view.rows});
    return view;
  }

  template <class T>
  static detail::Block<S> view_writable(T& values, Index features, Index count,
                                        std::string_view what) {
    const View view = view_samples(values, features, what);
    if (view.rows != count)
      detail::throw_error(
          {what, " hold ", view.rows, " samples; expected ", count, ", as in the inputs"});
    if (view.matrix.col_stride != 1)
      detail::throw_error({"each sample's ", what, " must be contiguous in memory"});
    if (count > 1 && std::abs(view.matrix.row_stride) < features)
      detail::throw_error({"the samples' ", what, " overlap each other in memory"});
    return {const_cast<S*>(view.matrix.data), count, features, view.matrix.row_stride};
  }

  static InferenceModel* simplify(const detail::Model<S>& model) {
    return InferenceModel::can_simplify(*model.graph) ? new InferenceModel(model) : nullptr;
  }

  std::unique_ptr<InferenceModel> inference_model_;  // null if it would equal the network
  std::unique_ptr<Engine> engine_;
  Precision requested_precision_;
};

}  // namespace ffwd
