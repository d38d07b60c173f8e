// A report as a self-contained HTML page without scripts.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <ffwd/core/system/atomic_file.hpp>
#include <ffwd/io/bytes.hpp>
#include <format>
#include <functional>
#include <iomanip>
#include <ostream>
#include <sstream>
#include <string>
#include <vector>

#include <ffwd/ffwd.hpp>

namespace example {

// Formats four significant digits. A value from 1000 to 1e15 is rounded to an integer instead, to
// avoid an exponent.
inline std::string format_number(double value) {
  if (std::abs(value) >= 1000 && std::abs(value) < 1e15) return std::to_string(std::llround(value));
  return std::format("{:.4}", value + 0.0);
}

struct Series {
  std::string name;
  std::vector<double> x{}, y{};
};

struct TextTable {
  std::vector<std::string> header{};
  std::size_t text_column_count = 1;  // These are aligned left, and the others right.
  std::vector<std::vector<std::string>> rows{};
};

using Color = std::array<float, 3>;  // red, green and blue, from 0 to 1

struct Image {
  int side;
  std::function<Color(int)> pixel;  // by row-major index
  std::string caption{};
};

// Every text argument is HTML-escaped.
class Page {
 public:
  explicit Page(const std::string& title) {
    html_ << std::setprecision(4)
          << "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport "
             "content='width=device-width'>"
          << "<title>" << escape_html(title) << "</title><style>" << style << "</style><h1>"
          << escape_html(title) << "</h1>\n";
  }

  void add_heading(const std::string& text) { html_ << "<h2>" << escape_html(text) << "</h2>\n"; }
  void add_paragraph(const std::string& text) { html_ << "<p>" << escape_html(text) << "</p>\n"; }

  void add_table(const TextTable& table) {
    html_ << "<table class=text><tr>";
    const auto add_cell = [&](const char* tag, std::size_t column, const std::string& text) {
      html_ << '<' << tag << (column < table.text_column_count ? " class=left>" : ">")
            << escape_html(text);
    };
    for (std::size_t i = 0; i < table.header.size(); ++i) add_cell("th", i, table.header[i]);
    for (const std::vector<std::string>& row : table.rows) {
      html_ << "\n<tr>";
      for (std::size_t i = 0; i < row.size(); ++i) add_cell("td", i, row[i]);
    }
    html_ << "</table>\n";
  }

  // Plots points.y, the predictions, against points.x, the targets. Both have one axis, so a
  // perfect prediction lies on the diagonal.
  void add_parity_plot(const std::string& title, Series points, bool is_logarithmic) {
    for (std::vector<double>* values : {&points.x, &points.y}) {
      for (double& value : *values)
        value = is_logarithmic ? std::log10(std::max(value, 1e-99)) : value;
    }
    const std::vector<Series> both{points, {"", points.y, points.x}};
    const Axis x(both, &Series::x, 95, 435, is_logarithmic);
    const Axis y(both, &Series::x, 370, 30, is_logarithmic);
    begin_chart(title, "actual", x, y);
    html_ << "<text transform='translate(12 200)rotate(-90)' text-anchor=middle>predicted</text>"
          << "<path class=diagonal stroke=#555 stroke-dasharray=4 d='M95 370L435 30'/>"
          << "<path stroke-linecap=round stroke=#1f66b3 stroke-width=4 opacity=.6 d='";
    for (std::size_t i = 0; i < points.x.size(); ++i)
      html_ << 'M' << x(points.x[i]) << ' ' << y(points.y[i]) << "h0";
    html_ << "'/></svg>\n";
  }

  // Adds a line chart.
  void add_chart(const std::string& title, const std::string& x_name,
                 const std::vector<Series>& all_series) {
    const Axis x(all_series, &Series::x, 55, 440);
    const Axis y(all_series, &Series::y, 215, 30);
    begin_chart(title, x_name, x, y);
    for (std::size_t i = 0; i < all_series.size(); ++i) {
      const char* const color = i + 1 == all_series.size() ? "#1f66b3" : "#d9480f";
      const bool draws_lines = all_series[i].x.size() > 1;
      html_ << "<text y=16 text-anchor=end x=" << 440 - 80 * (all_series.size() - 1 - i)
            << " fill=" << color << '>' << escape_html(all_series[i].name) << "</text>";
      html_ << "<path fill=none stroke-linecap=round stroke=" << color
            << (draws_lines ? " stroke-width=2" : " stroke-width=4 opacity=.5") << " d='";
      for (std::size_t k = 0; k < all_series[i].x.size(); ++k)
        html_ << (draws_lines && k > 0 ? 'L' : 'M') << x(all_series[i].x[k]) << ' '
              << y(all_series[i].y[k]) << "h0";
      html_ << "'/>";
    }
    html_ << "</svg>\n";
  }

  // `validation_label` labels the validation series.
  void add_learning_curves(const ffwd::History& history, const std::string& validation_label) {
    if (history.epochs.empty()) return;
    std::vector<Series> costs{{"training"}, {validation_label}};
    Series errors{validation_label};
    const auto add = [](Series& series, const ffwd::EpochReport& report, double value) {
      series.x.push_back(static_cast<double>(report.epoch));
      series.y.push_back(value);
    };
    for (const ffwd::EpochReport& report : history.epochs) {
      add(costs[0], report, report.cost);
      if (report.validation_cost) add(costs[1], report, *report.validation_cost);
      if (report.validation_accuracy) add(errors, report, 100 * (1 - *report.validation_accuracy));
    }
    if (costs[1].x.empty()) costs.pop_back();
    add_heading("Learning curves");
    add_chart("Cost", "epoch", costs);
    if (!errors.x.empty()) add_chart("Errors, %", "epoch", {errors});
  }

  void add_confusion(const ffwd::Confusion& confusion, const std::vector<std::string>& names) {
    const auto name = [&](ffwd::Index i) {
      return names.empty() ? std::to_string(i) : escape_html(names[static_cast<std::size_t>(i)]);
    };
    const auto& counts = confusion.counts;
    auto off_diagonal = counts;
    off_diagonal.diagonal().setZero();
    const auto color_scale = static_cast<double>(off_diagonal.maxCoeff() + 1);
    add_heading("Confusion matrix");
    html_ << "<table><tr><th>actual &darr; predicted &rarr;";
    for (ffwd::Index j = 0; j < counts.cols(); ++j) html_ << "<th>" << name(j);
    html_ << "<th>recall<th>precision";
    for (ffwd::Index i = 0; i < counts.rows(); ++i) {
      html_ << "\n<tr><th>" << name(i);
      for (ffwd::Index j = 0; j < counts.cols(); ++j) {
        html_ << "<td style='background:rgba(" << (i == j ? "31,102,179," : "217,72,15,")
              << (i == j ? 0.15 : 0.7 * static_cast<double>(counts(i, j)) / color_scale) << ")'>";
        if (counts(i, j) > 0) html_ << counts(i, j);
      }
      html_ << "<td>" << 100 * confusion.recall(i) << "%<td>" << 100 * confusion.precision(i)
            << '%';
    }
    html_ << "</table>\n";
  }

  void add_gallery(const std::vector<Image>& images) {
    html_ << "<div>";
    for (const Image& image : images) {
      html_ << "<figure><img alt='' src='data:image/bmp,";
      for (const char byte : encode_bitmap(image)) std::print(html_, "%{:02x}", byte & 0xFF);
      html_ << "'><figcaption>" << escape_html(image.caption) << "</figcaption></figure>\n";
    }
    html_ << "</div>\n";
  }

  void save(const std::string& path) const {
    ffwd::detail::write_atomically(path,
                                   [&](std::ostream& out) { out << html_.str() << "</html>\n"; });
  }

 private:
  static constexpr const char* style =
      "body{font:15px system-ui,sans-serif;max-width:960px;margin:1.5em auto;padding:0 "
      "1em;color:#222;background:#fff}"
      "h2{font-size:1.15em;margin:1.2em 0 .5em}svg{width:460px;max-width:100%;font-size:12px;"
      "overflow:visible}"
      "table{border-collapse:collapse;font-size:13px;display:block;overflow-x:auto}td,th{padding:"
      "2px 9px;text-align:right}"
      ".text{font-size:14px}.text td,.text th{padding:4px 12px;border-bottom:1px solid #ddd}"
      ".left{text-align:left}"
      "figure{display:inline-block;margin:1px;text-align:center;font-size:11px}img{width:56px;"
      "image-rendering:pixelated}";

  // Round tick values that cover the data, and the linear map from values to coordinates.
  struct Axis {
    std::vector<double> ticks;
    double from, to;
    bool is_logarithmic;  // The values are then base-10 logarithms.

    Axis(const std::vector<Series>& all_series, std::vector<double> Series::* values, double first,
         double last, bool has_logarithms = false)
        : from(first), to(last), is_logarithmic(has_logarithms) {
      double low = ffwd::Range::unbounded;
      double high = -low;
      for (const Series& series : all_series) {
        for (const double value : series.*values) {
          low = std::min(low, value);
          high = std::max(high, value);
        }
      }
      const double min_step =
          std::max(is_logarithmic ? 1.0 : 0.0,
                   (high - low > 1e-12 * std::abs(high) ? high - low : std::abs(high) + 1) / 5);
      const double power = std::pow(10, std::floor(std::log10(min_step)));
      const double step = power * (min_step > 5 * power   ? 10
                                   : min_step > 2 * power ? 5
                                   : min_step > power     ? 2
                                                          : 1);
      for (double n = std::floor(low / step); ticks.size() < 2 || ticks.back() < high; ++n)
        ticks.push_back(n * step + 0.0);
    }
    // Uses enough digits to tell the ticks apart.
    std::string format_tick(double tick) const {
      return std::format("{:.13}", is_logarithmic ? std::pow(10, tick) : tick);
    }
    double operator()(double value) const {
      return from + (to - from) * (value - ticks.front()) / (ticks.back() - ticks.front());
    }
  };

  // Opens an SVG element, and draws the title, the grid and the labels.
  void begin_chart(const std::string& title, const std::string& x_name, const Axis& x,
                   const Axis& y) {
    html_ << "<svg viewBox='0 0 460 " << y.from + 45 << "' role=img><text x=" << x.from
          << " y=16 font-weight=bold>" << escape_html(title)
          << "</text><text x=" << (x.from + x.to) / 2 << " y=" << y.from + 38
          << " text-anchor=middle>" << escape_html(x_name) << "</text>";
    for (const double tick : y.ticks)
      html_ << "<path stroke=#ddd d='M" << x.from << ' ' << y(tick) << 'H' << x.to
            << "'/><text x=" << x.from - 5 << " text-anchor=end y=" << y(tick) + 4 << '>'
            << y.format_tick(tick) << "</text>";
    const std::size_t stride = x.format_tick(x.ticks.back()).size() > 7 ? 2 : 1;
    for (std::size_t i = 0; i < x.ticks.size(); i += stride)
      html_ << "<text y=" << y.from + 18 << " text-anchor=middle x=" << x(x.ticks[i]) << '>'
            << x.format_tick(x.ticks[i]) << "</text>";
  }

  static std::string escape_html(const std::string& text) {
    std::string escaped_text;
    for (const char c : text)
      escaped_text +=
          std::string_view("<>&'\"").contains(c) ? std::format("&#{:d};", c) : std::string(1, c);
    return escaped_text;
  }

  // A 24-bit BMP: two headers, then the rows from the bottom up, each padded to four bytes.
  static std::string encode_bitmap(const Image& image) {
    const int row_bytes = (3 * image.side + 3) / 4 * 4;
    std::string bytes(static_cast<std::size_t>(54 + row_bytes * image.side), '\0');
    char* field = bytes.replace(0, 2, "BM").data() + 2;
    for (const int value :
         {static_cast<int>(bytes.size()), 0, 54, 40, image.side, image.side, 24 << 16 | 1}) {
      ffwd::detail::encode<std::int32_t>(value, std::exchange(field, field + 4));
    }
    for (int i = 0; i < image.side * image.side; ++i) {
      char* const pixel =
          bytes.data() + 54 + (image.side - 1 - i / image.side) * row_bytes + 3 * (i % image.side);
      for (std::size_t c = 0; c < 3; ++c)
        pixel[2 - c] = static_cast<char>(std::lround(255 * image.pixel(i)[c]));
    }
    return bytes;
  }

  std::ostringstream html_;
};

}  // namespace example
