// The results that ffwd-tabular shows, in the terminal and in a report.
#pragma once

#include <ffwd/table.hpp>
#include <format>
#include <string>
#include <vector>

#include "common/page.hpp"

namespace example {

// A report shows `table` if it has rows, and otherwise `lines`, which is all that a terminal shows.
struct Section {
  std::string heading;
  std::vector<std::string> lines{};
  TextTable table{};
};

inline std::string format_percentage(double fraction) {
  return std::format("{:.1f}%", 100 * fraction + 0.0);
}

inline Section make_score_section(std::string heading,
                                  const std::vector<ffwd::TableScore>& scores) {
  Section section{std::move(heading), {}, {{"Metric", "Model", "Constant baseline"}}};
  for (const ffwd::TableScore& score : scores) {
    const auto& row = section.table.rows.emplace_back(
        std::vector{score.name, format_number(score.model), format_number(score.constant)});
    section.lines.push_back(std::format("{}: {} (constant baseline: {})", row[0], row[1], row[2]));
  }
  return section;
}

// Accuracy alone would hide a rare class with a low recall.
inline Section make_class_section(const ffwd::Confusion& confusion,
                                  const std::vector<std::string>& names) {
  Section section{"Classes", {}, {{"Class", "Rows", "Recall", "Found"}}};
  const auto& counts = confusion.counts;
  for (ffwd::Index i = 0; const std::string& name : names) {
    const ffwd::Index row_count = counts.row(i).sum();
    const auto& row = section.table.rows.emplace_back(std::vector{
        ffwd::detail::to_printable(name),
        format_percentage(static_cast<double>(row_count) / static_cast<double>(counts.sum())),
        row_count > 0 ? format_percentage(confusion.recall(i)) : "undefined",
        std::format("{} of {}", counts(i, i), row_count)});
    section.lines.push_back(
        std::format("{}: {} of the rows, recall {} ({} found)", row[0], row[1], row[2], row[3]));
    ++i;
  }
  return section;
}

inline Section make_recipe_section(const ffwd::TableFit& fit) {
  std::string line = "recipe: " + fit.recipe;
  for (const std::string& target : fit.logarithmic_targets)
    line += ", on the logarithm of " + ffwd::detail::to_printable(target);
  Section section{"Model", {line}};
  if (fit.model.double_network())
    section.lines.emplace_back(
        "precision: double, since a float cannot represent some columns; exports use it too");
  return section;
}

// Lists the importances of at most `max_column_count` columns.
inline std::vector<Section> make_sections(const ffwd::TableFit& fit, std::size_t max_column_count) {
  using ffwd::detail::to_printable;
  Section importances{
      "Importance: the error that shuffling a column adds, relative to the constant baseline's",
      {},
      {{"Column", "Added error"}}};
  for (std::size_t i = 0; i < fit.importances.size() && i < max_column_count; ++i) {
    const auto& row = importances.table.rows.emplace_back(
        std::vector{to_printable(fit.importances[i].column),
                    format_percentage(std::fmax(0, fit.importances[i].rise))});
    importances.lines.push_back(row[0] + ": " + row[1]);
  }
  return {make_recipe_section(fit),
          make_score_section("On " + fit.held_out, fit.scores),
          make_score_section(
              "On the latest fifth by " + to_printable(fit.time_column) + ", from the earlier rows",
              fit.later_scores),
          make_class_section(fit.confusion, fit.model.network().class_names),
          importances,
          {"Notes", fit.warnings}};
}

inline void print_sections(const std::vector<Section>& sections, std::ostream& out) {
  for (const Section& section : sections) {
    if (!section.lines.empty()) out << '\n' << section.heading << '\n';
    for (const std::string& line : section.lines) out << "  " << line << '\n';
  }
}

inline void add_parity_plots(const ffwd::TableFit& fit, Page& page) {
  page.add_heading("Predictions for " + fit.held_out);
  for (ffwd::Index i = 0; i < fit.actual.rows(); ++i) {
    Series points{"predicted"};
    for (ffwd::Index k = 0; k < fit.actual.cols(); k += 1 + fit.actual.cols() / 2000) {
      if (!std::isfinite(fit.predicted(i, k))) continue;
      points.x.push_back(fit.actual(i, k));
      points.y.push_back(fit.predicted(i, k));
    }
    const ffwd::TableScore& r_squared = fit.scores[2 * static_cast<std::size_t>(i)];
    const bool is_logarithmic =
        std::ranges::any_of(fit.logarithmic_targets, [&](const std::string& target) {
          return r_squared.name == "R² of " + ffwd::detail::to_printable(target);
        });
    if (!points.x.empty())
      page.add_parity_plot(r_squared.name + ": " + format_number(r_squared.model), points,
                           is_logarithmic);
  }
}

inline Page make_report(const std::string& title, const ffwd::Table& table,
                        const ffwd::TableFit& fit) {
  Page page(title);
  for (const Section& section : make_sections(fit, 100)) {
    if (section.lines.empty()) continue;
    page.add_heading(section.heading);
    if (!section.table.rows.empty()) {
      page.add_table(section.table);
      continue;
    }
    for (const std::string& line : section.lines) page.add_paragraph(line);
  }
  const std::vector<std::string>& class_names = fit.model.network().class_names;
  if (class_names.empty()) add_parity_plots(fit, page);
  if (!class_names.empty() && class_names.size() <= 100)
    page.add_confusion(fit.confusion, class_names);
  page.add_learning_curves(fit.history, "held out");

  page.add_heading("Columns");
  for (const std::string& note : table.notes()) page.add_paragraph(note);
  TextTable columns{{"Column", "Role", "Values", "Missing"}, 3};
  for (const ffwd::ColumnSummary& column : table.columns())
    columns.rows.push_back({column.name, column.role, column.description,
                            column.missing_count > 0 ? std::to_string(column.missing_count) : ""});
  page.add_table(columns);
  return page;
}

}  // namespace example
