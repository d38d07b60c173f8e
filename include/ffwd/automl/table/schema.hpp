// The mapping between a table's cells and a network's inputs and outputs, which is stored in the
// network's notes as JSON.
#pragma once

#include <Eigen/SparseCore>
#include <string>

#include "ffwd/automl/table/field.hpp"
#include "ffwd/automl/table/intervals.hpp"
#include "ffwd/data/dataset.hpp"
#include "ffwd/io/safetensors/safetensors.hpp"

namespace ffwd::detail::table {

inline constexpr const char* schema_note = "ffwd.table";

inline void to_json(Json& json, const Field& field) {
  const Notation& notation = field.notation;
  json = {{"version", field.version},
          {"name", field.name},
          {"position", field.position},
          {"requires_exact_name", field.requires_exact_name},
          {"is_category", field.is_category},
          {"slots", field.category_indices},
          {"has_rare_categories", field.has_rare_categories},
          {"origin", field.origin},
          {"fill", field.imputed_value},
          {"marks_missing", field.has_missing_flag},
          {"unit", notation.unit},
          {"date_parts", field.date_features},
          {"date_order", notation.date_order},
          {"is_answer", notation.is_boolean},
          {"has_number_keys", notation.has_number_keys},
          {"has_words", notation.accepts_text},
          {"range", {field.range.low, field.range.high}}};
  if (notation.utc_offset) json["utc_offset"] = *notation.utc_offset;
}

inline void from_json(const Json& json, Field& field) {
  const Index version = json.contains("version") ? get_json_size(json.at("version"))
                        : json.contains("range") ? 2
                                                 : 1;
  if (version > schema_version)
    throw_error(
        {"the model's columns have version ", version, "; expected at most ", schema_version});
  field = {.version = static_cast<int>(version),
           .name = json.at("name"),
           .position = get_json_size(json.at("position")),
           .requires_exact_name = json.value("requires_exact_name", false),
           .is_category = json.at("is_category"),
           .has_rare_categories = json.value("has_rare_categories", true),
           .imputed_value = json.at("fill"),
           .has_missing_flag = json.at("marks_missing"),
           .origin = json.at("origin")};
  for (const auto& entry : json.at("slots").items())
    field.category_indices[entry.key()] = get_json_size(entry.value());
  if (version == 1) return;
  field.index_folded_keys();
  for (const Json& feature : json.at("date_parts")) {
    if (get_json_size(feature) >= std::ssize(date_feature_names))
      throw_error({"the model has the unknown date feature ", get_json_size(feature)});
    field.date_features.push_back(static_cast<DateFeature>(get_json_size(feature)));
  }
  field.notation = {.unit = json.at("unit"),
                    .accepts_text = json.at("has_words"),
                    .is_date = !field.date_features.empty(),
                    .date_order = json.at("date_order"),
                    .is_boolean = json.at("is_answer"),
                    .has_number_keys = json.value("has_number_keys", false)};
  if (json.contains("utc_offset")) field.notation.utc_offset = json.at("utc_offset").get<double>();
  field.range = {json.at("range").at(0), json.at("range").at(1)};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ErrorBand, from, errors)

struct Schema {
  std::vector<Field> inputs{};
  std::vector<Field> targets{};
  TrainingDialect dialect{};
  std::vector<std::string> missing_markers{};
  std::vector<std::vector<ErrorBand>> error_bands{};  // per target
  std::vector<bool> logarithmic_errors{};             // per target: the bands are of its logarithm

  bool is_classification() const { return targets[0].is_category; }

  Index get_input_count() const {
    Index count = 0;
    for (const Field& field : inputs) count += field.get_input_count();
    return count;
  }
};

// Returns the network inputs of `sample_count` samples. get_value(sample, i) is the parsed cell of
// schema.inputs[i].
template <class GetValue>
SparseMatrix<double> encode_samples(const Schema& schema, Index sample_count,
                                    const GetValue& get_value) {
  SparseMatrix<double> inputs(schema.get_input_count(), sample_count);
  for (Index sample = 0; sample < sample_count; ++sample) {
    inputs.startVec(sample);
    for (Index i = 0, first_input = 0; const Field& field : schema.inputs) {
      field.encode(get_value(sample, i++), [&](Index input, double x) {
        if (x != 0) inputs.insertBack(first_input + input, sample) = x;
      });
      first_input += field.get_input_count();
    }
  }
  inputs.finalize();
  return inputs;
}

inline void to_json(Json& json, const Schema& schema) {
  json = {{"inputs", schema.inputs},
          {"targets", schema.targets},
          {"columns", schema.dialect.column_count},
          {"decimal_commas", schema.dialect.has_decimal_commas},
          {"separator", int{schema.dialect.separator}},
          {"has_unit_row", schema.dialect.has_unit_row},
          {"missing_markers", schema.missing_markers},
          {"errors", schema.error_bands},
          {"logarithmic_errors", schema.logarithmic_errors}};
}

inline void from_json(const Json& json, Schema& schema) {
  json.at("inputs").get_to(schema.inputs);
  json.at("targets").get_to(schema.targets);
  schema.dialect = {get_json_size(json.at("columns")), json.at("decimal_commas"),
                    static_cast<char>(json.value("separator", 0)),
                    json.value("has_unit_row", false)};
  if (json.contains("missing_markers")) json.at("missing_markers").get_to(schema.missing_markers);
  if (json.contains("errors")) json.at("errors").get_to(schema.error_bands);
  if (json.contains("logarithmic_errors"))
    json.at("logarithmic_errors").get_to(schema.logarithmic_errors);
  schema.error_bands.resize(schema.targets.size());
  schema.logarithmic_errors.resize(schema.targets.size());
}

// Before version 3, a field does not record whether another column has a similar name.
inline void mark_similar_names(Schema& schema) {
  std::map<std::string, Index> counts;
  for (const std::vector<Field>* fields : {&schema.inputs, &schema.targets}) {
    for (const Field& field : *fields) ++counts[get_name_key(field.name)];
  }
  for (std::vector<Field>* fields : {&schema.inputs, &schema.targets}) {
    for (Field& field : *fields)
      field.requires_exact_name |= !field.name.empty() && counts[get_name_key(field.name)] > 1;
  }
}

template <class Network>
Schema read_schema(const Network& net) {
  if (!net.notes.contains(schema_note))
    throw_error({"the model was not trained on a table: it has no note '", schema_note, "'"});
  Schema schema = translate_json_errors("the model's columns are malformed", [&] {
    return parse_json(net.notes.at(schema_note)).template get<Schema>();
  });
  const auto is_valid = [&](const Field& field) {
    const auto is_calendar_day = [](double days) { return days > -1.4e5 && days < 2e5; };
    const bool has_valid_dates = !field.is_category && is_calendar_day(field.imputed_value) &&
                                 std::abs(field.notation.utc_offset.value_or(0)) < 1e4 &&
                                 is_calendar_day(field.range.low) &&
                                 is_calendar_day(field.range.high);
    return field.position < schema.dialect.column_count &&
           (!field.notation.is_date || has_valid_dates) &&
           (field.is_category || field.category_indices.empty()) &&
           std::ranges::all_of(
               field.category_indices,
               [&](const auto& entry) {
                 return entry.second < std::ssize(field.category_indices);
               });
  };
  if (schema.targets.empty() || schema.get_input_count() != net.input_size() ||
      (schema.is_classification() ? std::ssize(net.class_names) : std::ssize(schema.targets)) !=
          net.output_size() ||
      !std::ranges::all_of(schema.inputs, is_valid) ||
      !std::ranges::all_of(schema.targets, is_valid))
    throw_error({"the model's columns do not match its network"});
  mark_similar_names(schema);
  return schema;
}

}  // namespace ffwd::detail::table
