// Derives a schema from a table, and converts the table's rows to samples.
#pragma once

#include <algorithm>
#include <span>

#include "ffwd/automl/table/composition.hpp"
#include "ffwd/automl/table/table_data.hpp"
#include "ffwd/automl/table/table_predictor.hpp"
#include "ffwd/core/random.hpp"

namespace ffwd::detail::table {

class Encoder {
 public:
  // `targets` are table.targets, or table.target_as_classes.
  Encoder(const TableData& table, std::span<const Column> targets)
      : table_(table), targets_(targets) {
    schema_.dialect = table.dialect;
    schema_.missing_markers = table.missing_markers;
    for (const Column& column : table.inputs) add_input(column);
    if (schema_.get_input_count() == 0)
      throw_error({"no category recurs, so no column is left to learn from"});
    for (const Column& column : targets) add_target(column);
  }

  const Schema& get_schema() const { return schema_; }
  const List<std::string>& get_class_names() const { return targets_[0].labels; }

  // The positive targets whose maximum is at least 100 times their minimum.
  const List<Index>& get_wide_range_targets() const { return wide_range_targets_; }

  // The inputs of the finished network. Input column `shuffled_index` comes from random rows.
  SparseMatrix<double> encode_inputs(RowSpan rows, Index shuffled_index = -1) const {
    return encode_samples(schema_, std::ssize(rows), [&](Index sample, Index i) {
      std::uint32_t row = rows[static_cast<std::size_t>(sample)];
      if (i == shuffled_index)
        row = table_.rows[static_cast<Index>(mix(1, row) % table_.rows.size())];
      const double value = table_.inputs[i].values[row];
      return category_indices_[i].empty() || value == missing_value
                 ? value
                 : category_indices_[i][static_cast<Index>(value)];
    });
  }

  // Targets × rows, or one row of class indices.
  Matrix<double> get_targets(RowSpan rows) const {
    Matrix<double> targets(std::ssize(targets_), std::ssize(rows));
    for (Index sample = 0; const std::uint32_t row : rows) {
      for (Index i = 0; const Column& column : targets_) targets(i++, sample) = column.values[row];
      ++sample;
    }
    return targets;
  }

  SparseMatrix<float> encode_training_inputs(RowSpan rows) const {
    const List<Normalization>& normalizations = preprocessing_.inputs;
    List<Index> shifted_inputs;  // for which an implicit zero becomes nonzero
    for (Index i = 0; i < normalizations.count(); ++i) {
      if (normalizations[i].origin != 0) shifted_inputs.push_back(i);
    }
    SparseMatrix<float> result(normalizations.count(), std::ssize(rows));
    constexpr std::size_t block_size = 4096;
    for (std::size_t first = 0; first < rows.size(); first += block_size) {
      const SparseMatrix<double> block =
          encode_inputs(rows.subspan(first, (std::min)(block_size, rows.size() - first)));
      for (Index column = 0; column < block.cols(); ++column) {
        const Index sample = static_cast<Index>(first) + column;
        result.startVec(sample);
        auto shifted = shifted_inputs.begin();
        const auto append = [&](Index input, double x) {
          if (shifted != shifted_inputs.end() && *shifted == input) ++shifted;
          const auto [origin, scale] = normalizations[input];
          if (x != origin)
            result.insertBack(input, sample) = static_cast<float>((x - origin) / scale);
        };
        for (SparseMatrix<double>::InnerIterator entry(block, column); entry; ++entry) {
          while (shifted != shifted_inputs.end() && *shifted < entry.row()) append(*shifted, 0);
          append(entry.row(), entry.value());
        }
        while (shifted != shifted_inputs.end()) append(*shifted, 0);
      }
    }
    result.finalize();
    return result;
  }

  // For a regression. If `is_logarithmic`, takes the logarithms of get_wide_range_targets().
  Matrix<float> encode_training_targets(RowSpan rows, bool is_logarithmic) const {
    const Matrix<double> targets = get_targets(rows);
    Matrix<float> result(targets.rows(), targets.cols());
    for (Index i = 0; i < targets.rows(); ++i) {
      const auto [origin, scale] = preprocessing_.targets[i];
      const bool takes_logarithm = is_logarithmic && std::ranges::contains(wide_range_targets_, i);
      for (Index sample = 0; sample < targets.cols(); ++sample) {
        const double y = (targets(i, sample) - origin) / scale;
        result(i, sample) = static_cast<float>(takes_logarithm ? std::log(y) : y);
      }
    }
    return result;
  }

  // Makes a network that was trained on the training inputs and targets take those of the file.
  Network<float> finish_network(const Network<float>& net, bool is_logarithmic) const {
    Preprocessing preprocessing = preprocessing_;
    if (is_logarithmic) preprocessing.logarithmic_targets = wide_range_targets_;
    Network<float> result = add_preprocessing(net, preprocessing);
    if (requires_double_) result.notes[scalar_note] = "double";
    return result;
  }

 private:
  Field make_field(const Column& column) const {
    Field field{.name = column.name,
                .position = column.position,
                .requires_exact_name = column.has_similar_name,
                .notation = column.notation,
                .is_category = column.is_categorical(),
                .range = {0, 0}};
    List<double> values;
    for (const std::uint32_t row : table_.rows) {
      if (column.values[row] != missing_value) values.push_back(column.values[row]);
    }
    field.has_missing_flag = values.size() < table_.rows.size();
    if (field.is_category || values.empty()) return field;
    const auto [low, high] = std::ranges::minmax(values);
    field.range = {low, high};
    std::ranges::nth_element(values, values.begin() + values.count() / 2);
    field.imputed_value = values[values.count() / 2];
    return field;
  }

  // Returns each category's index in `field`, or unknown_category below `min_count` occurrences.
  static List<double> add_categories(const Column& column, Index min_count, Field& field) {
    List<double> indices;
    for (const Index count : column.count_categories()) {
      const Index index = std::ssize(field.category_indices);
      if (count >= min_count) field.category_indices[column.keys[indices.count()]] = index;
      field.has_rare_categories |= count < min_count;
      indices.push_back(count >= min_count ? static_cast<double>(index) : unknown_category);
    }
    return indices;
  }

  // Most columns need none, since fit() standardises them. The exceptions are those whose offset or
  // magnitude a float cannot represent. Integer inputs, such as years, are exact up to 2^24.
  Normalization choose_normalization(const Field& field, bool is_integer_input = false) {
    const double span = field.range.high - field.range.low;
    const double magnitude = std::fmax(-field.range.low, field.range.high);
    const bool has_offset = magnitude > 1e3 * span && span > 0;
    const bool is_extreme = (span > 0 && span < 1e-25) || magnitude > 1e25;
    requires_double_ |= (has_offset && !(is_integer_input && magnitude <= 0x1p24)) || is_extreme;
    Normalization normalization;
    if (is_extreme)
      normalization.scale = std::ldexp(1.0, std::clamp(std::ilogb(magnitude), -100, 100));
    const double median = field.imputed_value;
    if ((has_offset || field.has_missing_flag) && std::abs(median) > 1e-37 &&
        std::abs(median) < 1e38)
      normalization.origin = static_cast<double>(static_cast<float>(median));
    return normalization;
  }

  void add_input(const Column& column) {
    Field& field = schema_.inputs.emplace_back(make_field(column));
    // Thousands of categories with a row or two each, such as order numbers, are expensive and
    // uninformative.
    const bool has_high_cardinality =
        column.keys.count() > max_index(1000, table_.rows.count() / 3);
    category_indices_.push_back(field.is_category
                                    ? add_categories(column, has_high_cardinality ? 5 : 2, field)
                                    : List<double>());
    List<Normalization>& normalizations = preprocessing_.inputs;
    const Index first_input = normalizations.count();
    if (field.notation.is_date) {
      add_date_features(column, field);
      for (const DateFeature feature : field.date_features) {
        const auto origin = static_cast<float>(compute_date_feature(field.imputed_value, feature));
        normalizations.push_back({field.has_missing_flag ? static_cast<double>(origin) : 0});
      }
    } else if (!field.is_category) {
      normalizations.push_back(choose_normalization(field, column.has_only_integers()));
      if (field.has_missing_flag) field.imputed_value = normalizations.back().origin;
    }
    const Index end = first_input + field.get_input_count();
    preprocessing_.flag_indices.resize(normalizations.size(),
                                       field.has_missing_flag ? end - 1 : -1);
    preprocessing_.flag_indices.resize(static_cast<std::size_t>(end), -1);
    normalizations.resize(static_cast<std::size_t>(end));
  }

  // The trend is in whole days, so that it cannot stand in for the hour. A cycle is a feature only
  // if it recurs, since otherwise it cannot be told from the trend.
  static void add_date_features(const Column& column, Field& field) {
    const double span = field.range.high - field.range.low;
    field.date_features = {DateFeature::day};
    if (span >= 13) field.date_features.push_back(DateFeature::weekday);
    if (span > 500) field.date_features.push_back(DateFeature::day_of_year);
    if (!column.has_only_integers()) field.date_features.push_back(DateFeature::hour);
  }

  void add_target(const Column& column) {
    Field& field = schema_.targets.emplace_back(make_field(column));
    if (field.is_category) {
      add_categories(column, 0, field);
      return;
    }
    if (field.range.low > 0 && field.range.high >= 100 * field.range.low) {
      wide_range_targets_.push_back(preprocessing_.targets.count());
      requires_double_ |= field.range.low < 1e-30;
    }
    preprocessing_.targets.push_back(choose_normalization(field));
  }

  const TableData& table_;
  std::span<const Column> targets_;
  Schema schema_;
  List<List<double>> category_indices_;  // per input column; empty unless it is categorical
  Preprocessing preprocessing_;
  List<Index> wide_range_targets_;
  bool requires_double_ = false;
};

}  // namespace ffwd::detail::table
