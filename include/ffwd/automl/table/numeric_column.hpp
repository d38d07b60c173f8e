// Parses a column as numbers, with or without units.
#pragma once

#include <map>

#include "ffwd/automl/table/quantities.hpp"
#include "ffwd/automl/table/raw_column.hpp"

namespace ffwd::detail::table {

// Any text becomes a missing value.
inline Column parse_number_column(const RawColumn& raw) {
  List<double> values;
  for (const Token& token : raw.get_tokens())
    values.push_back(token.number.value_or(missing_value));
  return raw.to_column(values, {.unit = raw.get_number_unit()});
}

// True if reading the column as numbers would merge two long integers. Throws if it would merge
// what may be two versions, such as 1.1 and 1.10.
inline bool has_colliding_numbers(const RawColumn& raw) {
  const List<Token>& tokens = raw.get_tokens();
  const auto is_version = [](const Token& token) {
    const std::size_t dot = token.text.find_first_not_of(decimal_digits);
    return token.count > 1 && dot != token.text.npos && token.text[dot] == '.' &&
           token.text.size() <= dot + 3;
  };
  const bool may_be_versions = tokens.count() <= 20 && std::ranges::all_of(tokens, is_version);
  std::map<double, const Token*> first_tokens;
  for (const Token& token : tokens) {
    if (!token.number || !(may_be_versions || is_long_integer(token.text))) continue;
    const auto [entry, is_new] = first_tokens.emplace(*token.number, &token);
    if (is_new || (may_be_versions && *token.number == std::floor(*token.number))) continue;
    if (!may_be_versions) return raw.has_all_tokens();
    raw.throw_error(
        token,
        {" and ", quote(entry->second->text),
         " may be one number or two versions; name the column in --numbers or --categories"});
  }
  return false;
}

// Throws for a few texts among numbers, which are more likely typos than categories.
inline bool has_only_numbers(const RawColumn& raw) {
  const List<Token>& tokens = raw.get_tokens();
  const Index text_count = raw.get_text_count();
  const Index number_count = raw.get_number_count();
  if (text_count == 0) return number_count > 0 && !has_colliding_numbers(raw);
  const bool has_many_numbers = tokens.count() - raw.get_text_token_count() > 20;
  // Fractions are measurements, whereas codes may be a mixture of integers and text.
  const bool are_measurements =
      has_many_numbers && std::ranges::any_of(tokens, [](const Token& token) {
        return token.number && *token.number != std::floor(*token.number);
      });
  const bool is_text_rare = text_count == 1 || 20 * text_count <= number_count;
  if ((number_count > text_count && (is_text_rare || are_measurements || !raw.has_all_tokens())) ||
      (has_many_numbers && raw.get_text_token_count() <= 5))
    raw.throw_error(*std::ranges::find_if(tokens, &Token::is_text),
                    {" is not a number, as the column's other cells are; ", stray_cell_advice});
  return false;
}

// The quantities in a column's tokens.
class QuantityColumn {
 public:
  explicit QuantityColumn(const RawColumn& raw) : raw_(raw) {
    for (const Token& token : raw.get_tokens()) {
      try {
        quantities_.push_back(token.is_text ? parse_quantity(token.text, raw.get_decimal_mark())
                                            : std::nullopt);
      } catch (const Error& error) {
        raw.throw_error(token.first_line, error.what());
      }
      if (!quantities_.back()) continue;
      unit_counts_[quantities_.back()->unit] += token.count;
      quantity_count_ += token.count;
    }
  }

  // True if at least nine text cells in ten are quantities.
  bool has_mostly_quantities() const {
    return quantity_count_ > 0 && 10 * quantity_count_ >= 9 * raw_.get_text_count();
  }

  // Throws for the first time of two fields, such as 8:30.
  [[noreturn]] void throw_ambiguous_clock() const {
    const auto time = std::ranges::find_if(quantities_, [](const auto& quantity) {
      return quantity && quantity->unit == two_field_clock;
    });
    raw_.throw_error(raw_.get_tokens()[time - quantities_.begin()],
                     {" may be hours and minutes, or minutes and seconds; pass --numbers ",
                      quote(raw_.get_title() + ":h:mm"), " or :m:ss"});
  }

  // Converts the quantities to one unit. Up to a tenth of the cells, or any number if
  // `is_required`, may be incompatible, and become missing. `clock_unit` is the user's, or empty.
  std::optional<Column> parse(bool is_required, std::string_view clock_unit = "") const {
    if (quantity_count_ == 0 || !(is_required || has_mostly_quantities())) return std::nullopt;
    const std::string unit = clock_unit.empty() ? infer_unit() : std::string(clock_unit);
    List<double> values;
    const Token* incompatible_token = nullptr;
    Index incompatible_count = 0;
    for (Index i = 0; const Token& token : raw_.get_tokens()) {
      const std::optional<Quantity>& quantity = quantities_[i++];
      const std::optional<double> value =
          quantity ? convert_to_unit(*quantity, unit) : token.number;
      values.push_back(value.value_or(missing_value));
      if (value || !token.is_text) continue;
      if (incompatible_token == nullptr) incompatible_token = &token;
      incompatible_count += token.count;
    }
    const Index text_count = raw_.get_text_count();
    if (!is_required) {
      if (text_count < raw_.get_number_count() && unit != bare_prefix_unit) return std::nullopt;
      if (incompatible_count > 0 && raw_.get_text_token_count() <= 20) return std::nullopt;
      if (10 * incompatible_count > text_count)
        raw_.throw_error(*incompatible_token,
                         {" cannot be converted to ", quote(unit),
                          ", the column's most frequent unit; convert it, or pass --numbers (to "
                          "read it as missing), --categories or --ignore"});
    }
    check_bare_numbers(unit);
    Column column = raw_.to_column(values, {.unit = unit, .accepts_text = true});
    if (incompatible_token != nullptr)
      column.warning =
          str_cat({incompatible_count, " are read as missing, like ",
                   quote(incompatible_token->text), " on line ", incompatible_token->first_line});
    return column;
  }

 private:
  bool has_unit(std::string_view unit) const { return unit_counts_.contains(unit); }

  // The most frequent unit, or its base unit if the column has several of that base's prefixes.
  std::string infer_unit() const {
    const auto is_prefix = [](const auto& entry) {
      return find_prefix_factor(entry.first).has_value();
    };
    // The other prefixes are also units, as m, h and K are.
    if (std::ranges::all_of(unit_counts_, is_prefix) &&
        (has_unit("k") || (unit_counts_.size() > 1 &&
                           (has_unit("u") || has_unit("µ") || has_unit("μ") || has_unit("n")))))
      return std::string(bare_prefix_unit);
    const std::string& unit = std::ranges::max_element(unit_counts_, {}, [](const auto& entry) {
                                return entry.second;
                              })->first;
    if (is_clock_unit(unit)) return std::string(infer_clock_unit());
    return has_mixed_prefixes(unit) ? to_base_unit(unit).unit : unit;
  }

  bool has_mixed_prefixes(std::string_view unit) const {
    return std::ranges::any_of(unit_counts_, [base = to_base_unit(unit)](const auto& entry) {
      const Quantity other = to_base_unit(entry.first);
      return other.unit == base.unit && other.value != base.value;
    });
  }

  // A fraction of a second, or am or pm, shows what two fields mean.
  std::string_view infer_clock_unit() const {
    if (has_unit(minute_second_clock)) return minute_second_clock;
    if (has_unit(hour_minute_clock)) return hour_minute_clock;
    if (has_unit(two_field_clock) && has_unit(three_field_clock)) throw_ambiguous_clock();
    return has_unit(two_field_clock) ? two_field_clock : three_field_clock;
  }

  // A number without a unit has the column's unit, unless that leaves two readings.
  void check_bare_numbers(const std::string& unit) const {
    const bool is_ambiguous = is_clock_unit(unit) || has_mixed_prefixes(unit) || unit == "M" ||
                              unit == "G" || unit == "u" || unit == "n" || unit == "p";
    for (const Token& token : raw_.get_tokens()) {
      if (is_ambiguous && token.number.value_or(0) != 0)
        raw_.throw_error(token,
                         {" has no unit, and the column's other cells do not determine one; ",
                          stray_cell_advice});
    }
  }

  const RawColumn& raw_;
  List<std::optional<Quantity>> quantities_;  // one per token
  std::map<std::string, Index, std::less<>> unit_counts_;
  Index quantity_count_ = 0;  // cells
};

}  // namespace ffwd::detail::table
