// Finds the four files of an MNIST-like data set, under their published names and directories.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "ffwd/core/error.hpp"
#include "ffwd/core/system/file.hpp"
#include "ffwd/io/bytes.hpp"

namespace ffwd::detail {

struct MnistFiles {
  static constexpr std::array<std::string_view, 4> roles = {"train-images", "train-labels",
                                                            "t10k-images", "t10k-labels"};

  std::array<std::filesystem::path, 4> paths;  // in the order of `roles`
  std::string prefix;                          // of the file names, such as "emnist-letters-"
  std::filesystem::path pickle;                // if not empty, replaces `paths`
  int search_rank = 0;  // the lowest is loaded: twice the directory depth, plus 1 for a pickle

  std::string_view find_missing_role() const {
    for (std::size_t i = 0; i < roles.size() && pickle.empty(); ++i) {
      if (paths[i].empty()) return roles[i];
    }
    return "";
  }
};

// The data sets that were found, keyed by directory and prefix.
using MnistSets = std::map<std::filesystem::path, MnistFiles>;

// Adds `path` to its data set, if its name matches [prefix]train-images-idx3-ubyte[.gz].
FFWD_COLD inline void add_mnist_file(const std::filesystem::path& path, int depth,
                                     MnistSets& sets) {
  std::string name = to_lowercase(path_to_utf8(path.filename()));
  for (char& c : name) c = c == '.' || c == '_' ? '-' : c;
  const bool is_gzipped = name.ends_with("-gz");
  if (is_gzipped) name.resize(name.size() - 3);
  if (name == "mnist-pkl") sets[path] = {{}, "", path, 2 * depth + 1};  // IDX files take precedence
  if (name.starts_with("-") || !(name.ends_with("-ubyte") || name.ends_with("-int"))) return;
  if (const std::size_t offset = name.rfind("test-"); offset != name.npos)
    name.replace(offset, 4, "t10k");

  std::filesystem::path directory = path.parent_path();
  if (to_lowercase(path_to_utf8(directory.filename()))
          .ends_with("-ubyte")) {  // Kaggle puts each file in a directory
    directory = directory.parent_path();
    --depth;
  }
  for (std::size_t role = 0; role < MnistFiles::roles.size(); ++role) {
    const std::size_t offset = name.find(MnistFiles::roles[role]);
    if (offset == name.npos) continue;
    const std::string prefix = name.substr(0, offset);
    MnistFiles& set = sets[directory / std::u8string(prefix.begin(), prefix.end())];
    set.prefix = prefix;
    set.search_rank = 2 * depth;
    if (set.paths[role].empty() || !is_gzipped) set.paths[role] = path;
  }
}

FFWD_COLD inline MnistSets list_mnist_sets(const std::filesystem::path& directory, int max_depth) {
  namespace fs = std::filesystem;
  constexpr int max_entry_count = 200'000;
  MnistSets sets;
  std::error_code error;
  int entry_count = 0;
  fs::recursive_directory_iterator entry(directory,
                                         fs::directory_options::follow_directory_symlink |
                                             fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (++entry_count > max_entry_count)
      throw_error({path_to_utf8(directory), " holds over ", max_entry_count,
                   " files; pass the directory that contains the data set"});
    if (entry.depth() == max_depth) entry.disable_recursion_pending();
    if (std::error_code ignored_error; entry->is_regular_file(ignored_error))
      add_mnist_file(entry->path(), entry.depth(), sets);
  }
  if (error) throw_error({"cannot read ", path_to_utf8(directory), ": ", error.message()});
  return sets;
}

// `path` is a directory, a pickle, or one IDX file, which selects its data set among several.
FFWD_COLD inline MnistFiles find_mnist_files(const std::filesystem::path& path) {
  std::error_code ignored_error;
  const bool is_file = std::filesystem::is_regular_file(path, ignored_error);
  const std::filesystem::path file = std::filesystem::absolute(path, ignored_error);
  MnistSets explicit_sets;
  if (is_file) add_mnist_file(file, 0, explicit_sets);
  if (is_file && (explicit_sets.empty() || !explicit_sets.begin()->second.pickle.empty()))
    return {{}, "", path};

  std::string error_message =
      "expected train-images-idx3-ubyte and the three matching files, or mnist.pkl.gz";
  for (int max_depth = 0; max_depth <= 3; ++max_depth) {  // prefers the shallowest data set
    const MnistSets sets =
        list_mnist_sets(is_file ? explicit_sets.begin()->first.parent_path() : path, max_depth);
    const MnistFiles* best = nullptr;
    const MnistFiles* tied_set = nullptr;
    for (const auto& [key, set] : sets) {
      if (is_file && key != explicit_sets.begin()->first) continue;
      if (!set.find_missing_role().empty()) {
        error_message = str_cat(
            {"there is no ", set.prefix, set.find_missing_role(), " file beside the others"});
      } else if (best == nullptr || set.search_rank <= best->search_rank) {
        tied_set = best != nullptr && set.search_rank == best->search_rank ? best : nullptr;
        best = &set;
      }
    }
    if (tied_set != nullptr) {
      const auto get_example_path = [](const MnistFiles* set) {
        return path_to_utf8(set->pickle.empty() ? set->paths[0] : set->pickle);
      };
      throw_error({path_to_utf8(path),
                   " holds several data sets; pass a file of one of them, such as ",
                   get_example_path(tied_set), " or ", get_example_path(best)});
    }
    if (best != nullptr) return *best;
  }
  throw_error({"no MNIST data in ", path_to_utf8(path), ": ", error_message});
}

}  // namespace ffwd::detail
