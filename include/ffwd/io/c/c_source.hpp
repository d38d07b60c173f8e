// Assembles the files of a C export. c_syntax.hpp explains @, $ and ~.
#pragma once

#include <algorithm>
#include <sstream>
#include <string>

#include "ffwd/io/c/c_kernels.hpp"
#include "ffwd/io/c/c_writer.hpp"
#include "ffwd/network/network.hpp"

namespace ffwd {

/// Options of `to_c` and `save_c`.
struct COptions {
  CWeights weights = CWeights::Full;  ///< The storage format of the dense layers' weights.
  bool jacobian = false;              ///< Whether to define `<name>_jacobian()` too.
};

namespace detail {

// Shifting a half's exponent and fraction into a float's fields gives its value times 2^-112.
inline constexpr std::string_view c_half_conversion =
    R"(static inline float @_widen_half(uint16_t half) {
  const uint32_t bits = (uint32_t)(half & 0x8000) << 16 | (uint32_t)(half & 0x7FFF) << 13;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value * 5.192296858534828e33f;
}

)";

inline constexpr std::string_view c_declarations_banner =
    "/* Declarations of a feedforward network, exported by ffwd. */\n";

template <class S>
class CSource {
 public:
  CSource(const Network<S>& net, const std::string& name, const COptions& options)
      : model_(make_inference_model(Access::model(net))), name_(name), format_(options.weights) {
    if (name.empty() || !is_ascii_letter(name[0]) ||
        !std::ranges::all_of(name, is_identifier_character)) {
      throw_error(
          {"the name '", to_printable(name), "' must be a C identifier that starts with a letter"});
    }
    add_network_function("void @_predict(const $ *input, $ *output)", false);
    if (options.jacobian)
      add_network_function("void @_jacobian(const $ *input, $ *output, $ *jacobian)", true);
    add_name_lookup("class_name", net.class_names);
    for (const std::string function : {"input_name", "output_name"}) {
      std::vector<std::string> names;
      std::istringstream lines(net.notes.contains(function + 's') ? net.notes.at(function + 's')
                                                                  : "");
      for (std::string line; std::getline(lines, line);) names.push_back(line);
      add_name_lookup(function, names);
    }
  }

  // One file, whose functions have internal linkage.
  std::string format_header_only() const {
    return expand_placeholders(
        str_cat({"/* A feedforward network, exported by ffwd. Call @_predict(). */\n",
                 "#ifndef @_FFWD_H\n#define @_FFWD_H\n\n", format_size_macros(),
                 format_definitions("static inline "), "#endif\n"}));
  }

  // The header of format_translation_unit().
  std::string format_declarations() const {
    std::string prototypes;
    for (const Function& function : functions_)
      prototypes += str_cat({function.comment, function.signature, ";\n\n"});
    return expand_placeholders(
        str_cat({c_declarations_banner, "#ifndef @_FFWD_H\n#define @_FFWD_H\n\n",
                 format_size_macros(), "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n", prototypes,
                 "#ifdef __cplusplus\n}\n#endif\n\n#endif\n"}));
  }

  // It repeats the declarations, so it does not depend on the header's file name.
  std::string format_translation_unit() const {
    return format_declarations() +
           expand_placeholders(str_cat(
               {"\n#ifndef @_FFWD_C\n#define @_FFWD_C\n\n", format_definitions(""), "#endif\n"}));
  }

 private:
  struct Function {
    std::string comment;
    std::string signature;
    std::string statements;
  };

  void add_network_function(const char* signature, bool is_jacobian) {
    CWriter<S> writer(model_, constants_, format_, is_jacobian);
    const std::string statements = writer.write_statements();
    functions_.push_back({str_cat({"/* Its variables take ", writer.get_stack_bytes(),
                                   " bytes of stack. `input` and `output` may be the same.",
                                   is_jacobian ? "\n   jacobian[i * @_INPUTS + k] is the "
                                                 "derivative of output i with respect to input k."
                                               : "",
                                   " */\n"}),
                          signature, statements});
  }

  void add_name_lookup(std::string_view function, const std::vector<std::string>& names) {
    if (names.empty()) return;
    std::string literals;
    for (const std::string& name : names) literals += "  " + format_c_string(name) + ",\n";
    functions_.push_back({"/* Returns \"\" if `index` is out of range. */\n",
                          str_cat({"const char *@_", function, "(int index)"}),
                          str_cat({"static const char *const names[] = {\n", literals,
                                   "};\nreturn index >= 0 && index < ", names.size(),
                                   " ? names[index] : \"\";\n"})});
  }

  std::string format_size_macros() const {
    return str_cat(
        {"#define @_INPUTS ", model_.inputs(), "\n#define @_OUTPUTS ", model_.outputs(), "\n\n"});
  }

  std::string format_definitions(std::string_view specifiers) const {
    std::string definitions;
    for (const Function& function : functions_)
      definitions += str_cat({function.comment, specifiers, function.signature, " {\n",
                              indent(function.statements), "}\n\n"});
    const bool has_halves = definitions.contains("@_widen_half(");
    return str_cat({"#include <math.h>\n", format_ == CWeights::Full ? "" : "#include <stdint.h>\n",
                    has_halves ? "#include <string.h>\n" : "", "\n", constants_.text(),
                    format_c_kernels<S>(definitions), has_halves ? c_half_conversion : "",
                    definitions});
  }

  std::string expand_placeholders(std::string text) const {
    text = replace_character(text, '$', sizeof(S) == 4 ? "float" : "double");
    return replace_character(replace_character(text, '~', sizeof(S) == 4 ? "f" : ""), '@', name_);
  }

  Model<S> model_;
  std::string name_;
  CWeights format_;
  CConstants<S> constants_;
  List<Function> functions_;
};

}  // namespace detail
}  // namespace ffwd
