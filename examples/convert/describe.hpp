// Prints a network's layers as a table.
#pragma once

#include <ffwd/ffwd.hpp>
#include <ffwd/io/bytes.hpp>
#include <format>
#include <ostream>
#include <string>

namespace example {

template <class S>
std::string format_layer_kind(const ffwd::detail::LayerInfo<S>& layer) {
  const ffwd::Activation<S>* const found = ffwd::detail::find_activation(layer);
  const ffwd::Activation<S> activation = found == nullptr ? ffwd::Identity{} : *found;
  const bool is_activation_layer = layer.op().get_activation() != nullptr;
  std::string text(is_activation_layer ? "" : layer.op().name());
  if (is_activation_layer || !activation.template is<ffwd::Identity>())
    text += std::format("{}{}", is_activation_layer ? "" : ", ", activation.name());
  for (const double parameter : activation.parameters()) text += std::format(" {:g}", parameter);
  return text;
}

// Returns "" if the only input of `layer` is the previous layer.
template <class S>
std::string format_layer_inputs(const ffwd::detail::LayerInfo<S>& layer) {
  std::string text;
  for (const ffwd::Index value : layer.inputs)
    text +=
        (text.empty() ? "" : ", ") + (value == 0 ? "inputs" : "layer " + std::to_string(value - 1));
  return layer.inputs.count() == 1 && layer.inputs[0] == layer.index ? "" : text;
}

// `source_names` is empty, or has the name of each layer in the file that it was imported from.
template <class S>
void print_network(const ffwd::Network<S>& net, const ffwd::detail::List<std::string>& source_names,
                   std::ostream& out) {
  using ffwd::detail::to_printable;
  const auto& model = ffwd::detail::Access::model(net);
  std::println(out, "{} inputs{}, {} outputs{}, {} parameters in {}\n", net.input_size(),
               ffwd::input_scaling(net) ? ", scaled" : "", net.output_size(),
               ffwd::target_scaling(net) ? ", scaled" : "", net.parameter_count(),
               sizeof(S) == 4 ? "float" : "double");
  const auto print_row = [&](const auto& number, const auto& kind, const auto& shape,
                             const auto& count, const std::string& inputs) {
    std::println(out, "{:>5}  {:26}{:>14}{:>12}{}{}", number, kind, shape, count,
                 inputs.empty() ? "" : "  ", inputs);
  };
  print_row("layer", "kind", "shape", "parameters",
            !source_names.empty()     ? "source"
            : model.graph->is_chain() ? ""
                                      : "reads");
  for (const auto& layer : model.layers()) {
    ffwd::Index count = 0;
    const auto& node = model.graph->get_first_node(layer);
    for (const ffwd::Index parameter : node.parameters) {
      const auto& tensor = model.layout().tensors[parameter];
      count += tensor.is_trained() ? tensor.rows * tensor.cols : 0;
    }
    const ffwd::Index input_width =
        node.inputs.empty() ? 0 : model.graph->get_value_size(node.inputs[0]);
    const bool shows_input_width = layer.op().get_traits().is_matrix_product ||
                                   (layer.inputs.count() == 1 && input_width != layer.size);
    print_row(layer.index, format_layer_kind(layer),
              (shows_input_width ? std::to_string(input_width) + " -> " : "") +
                  std::to_string(layer.size),
              count,
              source_names.empty() ? format_layer_inputs(layer)
                                   : to_printable(source_names[layer.index]));
  }
  if (!net.class_names.empty() || !net.notes.empty()) out << '\n';
  for (std::size_t i = 0; i < net.class_names.size(); ++i)
    out << "class " << i << ": " << to_printable(net.class_names[i]) << '\n';
  for (auto [key, value] : net.notes) {
    std::ranges::replace(value, '\n', ';');
    out << to_printable(key) << ": " << to_printable(value) << '\n';
  }
}

}  // namespace example
