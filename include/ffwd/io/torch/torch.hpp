// Reads the format of torch.save: an archive with a pickle, whose tensors are views of the other
// members.
#pragma once

#include <set>
#include <string>

#include "ffwd/io/torch/torch_tensors.hpp"
#include "ffwd/io/weights/tensor_names.hpp"

namespace ffwd::detail {

class TorchFile {
 public:
  // `directory` holds the pickle, and ends with a slash.
  TorchFile(ZipArchive& archive, std::string directory, std::string_view pickle)
      : reader_("its data.pkl", pickle),
        pickle_(reader_, 1'000'000),
        tensors_(pickle_, archive, std::move(directory), file_.memory) {}

  // Returns the tensors of the state dicts, followed by the checkpoint's auxiliary tensors. A name
  // is the path of keys from the root, or from the state dict if there is only one.
  NamedTensors read() && {
    visit(pickle_.root(), "", 0);
    if (file_.state_dict_names.empty() && has_module_)
      throw_error(
          {"it is a whole pickled module, which only Python can run; save it with "
           "torch.save(model.state_dict(), path)"});
    if (file_.state_dict_names.empty())
      throw_error({"it holds no state dict with a matrix named 'weight'"});
    std::set<std::string> names;
    for (const Entry& entry : state_entries_) {
      const std::string& path = file_.state_dict_names[entry.state_dict];
      add_tensor(entry,
                 file_.state_dict_names.count() > 1 ? join_path(path, entry.name) : entry.name);
      names.insert(file_.tensors.back().name);
    }
    for (const Entry& entry : auxiliary_entries_)
      add_tensor(entry, names.contains(entry.name) ? "checkpoint." + entry.name : entry.name);
    return std::move(file_);
  }

 private:
  using Encoding = PickledTensors::Encoding;

  struct Entry {
    std::string name;
    Index object;
    Index state_dict;
  };

  const PickleObject& at(Index index) const { return pickle_.objects[index]; }

  static std::string join_path(const std::string& path, const std::string& key) {
    return path.empty() ? key : path + "." + key;
  }

  bool has_any_key(const PickleObject& dict, std::initializer_list<std::string_view> keys) const {
    for (Index i = 0; i < dict.entries.count(); i += 2) {
      if (is_one_of(at(dict.entries[i]).text, keys)) return true;
    }
    return false;
  }

  bool is_tensor(Index index) const {
    const Encoding encoding = tensors_.get_encoding(index);
    return encoding == Encoding::torch || encoding == Encoding::unsupported_torch ||
           encoding == Encoding::numpy_array;
  }

  bool is_state_dict(const PickleObject& dict) const {
    for (Index i = 0; i + 1 < dict.entries.count(); i += 2) {
      const std::string key = pickle_.format_key(dict.entries[i]);
      const Index value = dict.entries[i + 1];
      if (is_tensor(value) &&
          (key == "weight" || key.ends_with(".weight") ||
           ((key.contains("weight") || key.ends_with("kernel")) && tensors_.get_rank(value) >= 2)))
        return true;
    }
    return false;
  }

  void add_entry(List<Entry>& entries, Entry entry) {
    if (state_entries_.count() + auxiliary_entries_.count() == max_tensor_count)
      throw_error({"it has more than the limit of ", max_tensor_count, " tensors"});
    entries.push_back(std::move(entry));
  }

  // Each container is entered once, since a pickle can hold one many times, or inside itself.
  void visit(Index index, const std::string& path, int depth) {
    if (const Encoding encoding = tensors_.get_encoding(index); encoding != Encoding::none) {
      // Scalars and Python lists are mostly losses and hyperparameters.
      if (tensors_.get_rank(index) > 0 || is_statistic_name(path))
        add_entry(auxiliary_entries_, {path, index, NamedTensor::no_state_dict});
      return;
    }
    const PickleObject& object = at(index);
    if ((object.items.empty() && object.entries.empty()) || !visited_.insert(index).second) return;
    if (depth > 32) throw_error({"it is nested more deeply than the limit of 32"});
    if (!object.entries.empty()) return visit_dict(object, path, depth);
    if (object.kind == Pickle::Kind::call) {  // an instance of a class, such as a StandardScaler
      visit(object.items[1], path, depth + 1);
      return visit(object.state, path, depth + 1);
    }
    for (Index i = 0; i < object.items.count(); ++i)
      visit(object.items[i], join_path(path, str_cat({i})), depth + 1);
  }

  void visit_dict(const PickleObject& dict, const std::string& path, int depth) {
    if (has_any_key(dict, {"_modules"})) {
      has_module_ = true;
      return;
    }
    // The state of an optimizer, a learning rate scheduler or a GradScaler.
    if (depth > 0 && has_any_key(dict, {"param_groups", "base_lrs", "_last_lr", "_growth_tracker"}))
      return;
    const bool holds_parameters = is_state_dict(dict);
    const Index state_dict = file_.state_dict_names.count();
    if (holds_parameters) file_.state_dict_names.push_back(path);
    for (Index i = 0; i + 1 < dict.entries.count(); i += 2) {
      const std::string key = pickle_.format_key(dict.entries[i]);
      const Index value = dict.entries[i + 1];
      if (!holds_parameters || !is_tensor(value)) {
        visit(value, join_path(path, key), depth + 1);
      } else if (tensors_.get_encoding(value) == Encoding::unsupported_torch) {
        throw_error({"tensor '", key, "' is sparse, quantized or of a subclass"});
      } else {
        add_entry(state_entries_, {key, value, state_dict});
      }
    }
  }

  void add_tensor(const Entry& entry, std::string name) {
    file_.tensors.push_back(tensors_.decode_tensor(entry.object, std::move(name)));
    file_.tensors.back().state_dict = entry.state_dict;
  }

  NamedTensors file_{.format = WeightsFormat::torch, .state_dict_names = {}};
  MemoryReader reader_;
  Pickle pickle_;
  PickledTensors tensors_;
  std::set<Index> visited_;
  List<Entry> state_entries_;
  List<Entry> auxiliary_entries_;
  bool has_module_ = false;
};

inline NamedTensors read_torch(ZipArchive& archive, const std::string& directory) {
  if (archive.contains(directory + "constants.pkl"))
    throw_error(
        {"it is a TorchScript program; save its weights with "
         "torch.save(torch.jit.load(path).state_dict(), new_path)"});
  if (archive.contains(directory + "byteorder") &&
      archive.read(directory + "byteorder") != "little")
    throw_error({"its tensors are big-endian"});
  return TorchFile(archive, directory, archive.read(directory + "data.pkl")).read();
}

}  // namespace ffwd::detail
