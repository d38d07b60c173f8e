// Writes a network as C99, with constant weights and no heap. See docs/deploying.md.
#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

#include "ffwd/core/system/atomic_file.hpp"
#include "ffwd/io/c/c_emulator.hpp"
#include "ffwd/io/c/c_source.hpp"
#include "ffwd/io/model_file.hpp"
#include "ffwd/network/precision_error.hpp"

namespace ffwd {

namespace detail {

inline std::string derive_c_name(const std::filesystem::path& path) {
  std::string name;
  for (const char c : path_to_utf8(path.stem())) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x80)
      name += is_identifier_character(c) ? c : '_';
    else
      name += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  }
  return name.empty() || !is_ascii_letter(name[0]) ? "model_" + name : name;
}

// The caller did not name the header, so only one that save_c() generated may be replaced.
inline void check_header_replaceable(const std::filesystem::path& path) {
  std::error_code ignored_error;
  if (!std::filesystem::exists(path, ignored_error)) return check_writable(path);
  std::string first_line(c_declarations_banner.size(), '\0');
  if (std::filesystem::is_regular_file(path, ignored_error))
    std::ifstream(path, std::ios::binary).read(first_line.data(), std::ssize(first_line));
  if (first_line != c_declarations_banner)
    throw_error({"cannot write the header ", to_printable(path_to_utf8(path), 4096),
                 ": the file exists, and is not the header of an exported .c file; remove it, or "
                 "choose another file name"});
  check_writable(path);
}

}  // namespace detail

/// Returns a self-contained header that defines `void <name>_predict(const S* input, S* output)`
/// with internal linkage. Throws an `Error` if `name` is not a C identifier, or if `net` has a
/// user-defined activation or layer.
template <Storable S>
std::string to_c(const Network<S>& net, const std::string& name = "model",
                 const COptions& options = {}) {
  return detail::CSource<S>(net, name, options).format_header_only();
}

/// The error of a C export whose weights are stored as `weights`, on `inputs`.
template <Storable S>
PrecisionError precision_error(const Network<S>& net, const detail::NonDeduced<Samples<S>>& inputs,
                               CWeights weights) {
  const detail::Model<S> model = detail::make_inference_model(detail::Access::model(net));
  detail::CEmulator<S> emulator(model, weights);
  return detail::compare_with_full_precision<S>(
      model, inputs.view(), [&](const auto& x, const auto& y) { emulator.predict(x, y); });
}

/// Writes the result of `to_c` to `path` atomically. If the extension is `.c`, the functions have
/// external linkage, and a `.h` file beside it declares them. An empty `name` is derived from the
/// file name: "my-net.h" defines `my_net_predict()`, and a non-ASCII byte becomes two hexadecimal
/// digits.
template <Storable S>
void save_c(const Network<S>& net, const std::filesystem::path& path, const std::string& name = "",
            const COptions& options = {}) {
  const detail::CSource<S> source(net, name.empty() ? detail::derive_c_name(path) : name, options);
  const auto write_text = [](const std::filesystem::path& destination, const std::string& text) {
    detail::write_atomically(destination, [&](std::ostream& out) { out << text; });
  };
  if (path.extension() != ".c" && path.extension() != ".C")
    return write_text(path, source.format_header_only());
  const std::filesystem::path header_path = std::filesystem::path(path).replace_extension(".h");
  detail::check_header_replaceable(header_path);
  write_text(path, source.format_translation_unit());
  write_text(header_path, source.format_declarations());
}

}  // namespace ffwd
