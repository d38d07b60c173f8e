// The HTML page that --report writes.
#pragma once

#include <string>
#include <vector>

#include "common/page.hpp"
#include "mnist/error_analysis.hpp"

namespace example {

inline void write_report(const std::string& path, const ffwd::Network<float>& net,
                         const ffwd::History& history, const ffwd::Dataset<float>& data,
                         const std::vector<Misclassification>& misclassifications,
                         const std::string& split_name) {
  const auto image_size = static_cast<int>(get_image_size(data.inputs));
  std::string shape = std::to_string(net.input_size());
  for (ffwd::Index l = 0; l < net.depth(); ++l) shape += "-" + std::to_string(net.biases(l).size());
  Page page("A " + shape + " network");
  page.add_paragraph("It misclassifies " + std::to_string(misclassifications.size()) + " of " +
                     std::to_string(data.inputs.cols()) + " " + split_name + " images.");
  page.add_learning_curves(history, split_name);
  page.add_confusion(ffwd::confusion_matrix(net, data), {});

  std::vector<Image> images;
  for (std::size_t i = 0; i < std::min<std::size_t>(32, misclassifications.size()); ++i) {
    const auto get_color = [&, sample = misclassifications[i].sample](int pixel) {
      const float brightness = 1 - data.inputs(pixel, sample);
      return Color{brightness, brightness, brightness};
    };
    images.push_back({image_size, get_color,
                      std::to_string(misclassifications[i].actual) + " as " +
                          std::to_string(misclassifications[i].predicted)});
  }
  page.add_heading("The most confident misclassifications");
  page.add_gallery(images);

  images.clear();
  const auto weights = net.weights(0);
  for (ffwd::Index unit = 0; unit < std::min<ffwd::Index>(48, weights.rows()); ++unit) {
    images.push_back(
        {image_size,
         [&, unit, max_magnitude = weights.row(unit).cwiseAbs().maxCoeff() + 1e-30F](int pixel) {
           const float w = weights(unit, pixel) / max_magnitude;
           return w > 0 ? Color{1, 1 - 0.8F * w, 1 - w} : Color{1 + w, 1 + 0.7F * w, 1};
         }});
  }
  page.add_heading("The first layer's weights: red for positive, blue for negative");
  page.add_gallery(images);
  page.save(path);
}

}  // namespace example
