// What a conversion must know about the networks that ffwd-tabular saves.
#pragma once

#include <ffwd/io/model_io.hpp>
#include <ffwd/network/scaling.hpp>
#include <map>
#include <string>

namespace example {

// The table's columns, or null if `notes` are not those of a table model.
inline ffwd::detail::Json parse_table_note(const std::map<std::string, std::string>& notes) {
  if (!notes.contains("ffwd.table")) return nullptr;
  return ffwd::detail::translate_json_errors("the model's columns are malformed", [&] {
    return ffwd::detail::parse_json(notes.at("ffwd.table"));
  });
}

// Before 0.3, a target with a large offset was predicted relative to its "origin", which only the
// note held. Returns one origin per output, or none if all are 0.
template <class S>
ffwd::Vector<double> get_target_origins(const ffwd::Network<S>& net) {
  const ffwd::detail::Json schema = parse_table_note(net.notes);
  if (!schema.contains("targets") || !schema["targets"].is_array() ||
      std::ssize(schema["targets"]) != net.output_size())
    return {};
  ffwd::Vector<double> origins(net.output_size());
  for (ffwd::Index i = 0; const ffwd::detail::Json& target : schema["targets"])
    origins[i++] = target.contains("origin") && target["origin"].is_number()
                       ? target["origin"].get<double>()
                       : 0;
  return origins.isZero(0) ? ffwd::Vector<double>() : origins;
}

// True if a float cannot represent the inputs or outputs of `net`.
inline bool requires_double(const ffwd::Network<float>& net) {
  return (net.notes.contains("scalar") && net.notes.at("scalar") == "double") ||
         get_target_origins(net).size() > 0;
}

// Moves the target origins from the note to the target scaling, where an export includes them.
inline void fold_target_origins(ffwd::Network<double>& net) {
  const ffwd::Vector<double> origins = get_target_origins(net);
  if (origins.size() == 0) return;
  ffwd::Scaling<double> scaling = ffwd::target_scaling(net).value_or(
      ffwd::Scaling<double>{0 * origins, ffwd::Vector<double>::Ones(origins.size())});
  scaling.mean += origins;
  ffwd::set_scaling(net, ffwd::input_scaling(net), scaling);
  ffwd::detail::Json schema = parse_table_note(net.notes);
  for (ffwd::detail::Json& target : schema["targets"]) target["origin"] = 0;
  net.notes["ffwd.table"] = schema.dump();
  net.notes["scalar"] = "double";
}

}  // namespace example
