// Decodes the tensors in the pickle of a torch.save archive: PyTorch tensors, NumPy arrays and
// scalars, and Python floats and lists of numbers.
#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "ffwd/io/numpy/npz.hpp"
#include "ffwd/io/pickle/pickle.hpp"

namespace ffwd::detail {

class PickledTensors {
 public:
  enum class Encoding { none, torch, unsupported_torch, numpy_array, numpy_scalar, python };

  // `directory` holds the pickle, and ends with a slash. Decoded bytes are appended to `memory`.
  PickledTensors(const Pickle& pickle, ZipArchive& archive, std::string directory,
                 std::deque<std::string>& memory)
      : pickle_(pickle), archive_(archive), directory_(std::move(directory)), memory_(memory) {}

  Encoding get_encoding(Index index) const {
    const PickleObject& object = at(index);
    if (find_rebuild_arguments(index) != nullptr) return Encoding::torch;
    const std::string_view function = pickle_.get_function_name(object);
    if (function.starts_with("torch._")) return Encoding::unsupported_torch;
    if (function.starts_with("numpy.")) {
      if (function.ends_with("._reconstruct") || function.ends_with("._frombuffer"))
        return Encoding::numpy_array;
      if (function.ends_with(".scalar")) return Encoding::numpy_scalar;
    }
    const auto is_number = [&](Index item) {
      return at(item).kind == Kind::integer || at(item).kind == Kind::real;
    };
    const bool is_number_list = object.kind == Kind::other && !object.items.empty() &&
                                is_number(object.items[0]) && is_number(object.items.back());
    return object.kind == Kind::real || is_number_list ? Encoding::python : Encoding::none;
  }

  // The rank of a PyTorch tensor or a NumPy array, and 0 for any other object.
  Index get_rank(Index index) const {
    if (const List<Index>* const arguments = find_rebuild_arguments(index))
      return at((*arguments)[2]).items.count();
    if (get_encoding(index) != Encoding::numpy_array) return 0;
    return at(get_numpy_fields(at(index)).shape).items.count();
  }

  // A tensor whose values cannot be read has Dtype::other.
  NamedTensor decode_tensor(Index index, std::string name) {
    NamedTensor tensor{{}, std::move(name)};
    switch (get_encoding(index)) {
      case Encoding::torch: decode_torch(*find_rebuild_arguments(index), tensor); break;
      case Encoding::numpy_array:
      case Encoding::numpy_scalar: decode_numpy(get_numpy_fields(at(index)), tensor); break;
      case Encoding::python: decode_python(index, tensor); break;
      default: break;
    }
    return tensor;
  }

 private:
  using Kind = Pickle::Kind;

  // Indices of pickle objects.
  struct NumpyFields {
    Index dtype, data, shape = 0;
    bool is_column_major = false;
  };

  const PickleObject& at(Index index) const { return pickle_.objects[index]; }

  // For a dense PyTorch tensor, the arguments of _rebuild_tensor_v2: storage, offset, shape and
  // strides. Otherwise null.
  const List<Index>* find_rebuild_arguments(Index index) const {
    if (pickle_.get_function_name(at(index)).starts_with("torch._utils._rebuild_parameter"))
      index = pickle_.get_items(at(index).items[1], 1)[0];
    std::string_view function = pickle_.get_function_name(at(index));
    if (function.empty()) return nullptr;
    Index arguments = at(index).items[1];
    // A tensor with Python attributes is stored as (function, type, arguments, attributes).
    if (function == "torch._tensor._rebuild_from_type_v2") {
      const List<Index>& wrapper = pickle_.get_items(arguments, 3);
      if (at(wrapper[1]).text != "torch.Tensor") return nullptr;
      function = at(wrapper[0]).text;
      arguments = wrapper[2];
    }
    return function == "torch._utils._rebuild_tensor_v2" ? &pickle_.get_items(arguments, 4)
                                                         : nullptr;
  }

  NumpyFields get_numpy_fields(const PickleObject& object) const {
    const std::string_view function = pickle_.get_function_name(object);
    if (function.ends_with(".scalar")) {
      const List<Index>& arguments = pickle_.get_items(object.items[1], 2);
      return {arguments[0], arguments[1]};
    }
    if (function.ends_with("._frombuffer")) {
      const List<Index>& arguments = pickle_.get_items(object.items[1], 4);
      return {arguments[1], arguments[0], arguments[2], at(arguments[3]).text != "C"};
    }
    // The state of an ndarray is (version, shape, dtype, column-major, data). A subclass may
    // differ.
    const List<Index>& state = at(object.state).items;
    if (state.count() != 5) return {0, 0};
    return {state[2], state[4], state[1], at(state[3]).number != 0};
  }

  List<Index> get_integers(Index tuple) const {
    pickle_.require(at(tuple).items.count() <= 8);
    List<Index> values;
    for (const Index item : at(tuple).items) {
      pickle_.require(at(item).kind == Kind::integer);
      values.push_back(at(item).number);
    }
    return values;
  }

  void decode_torch(const List<Index>& arguments, NamedTensor& tensor) {
    // The persistent id of a storage is ("storage", type, member name, device, size).
    pickle_.require(at(arguments[0]).kind == Kind::persistent);
    const List<Index>& storage = pickle_.get_items(at(arguments[0]).items[0], 3);
    const std::string& type = at(storage[1]).text;
    tensor.shape = get_integers(arguments[2]);
    tensor.type = type == "torch.FloatStorage"      ? Dtype::f32
                  : type == "torch.DoubleStorage"   ? Dtype::f64
                  : type == "torch.HalfStorage"     ? Dtype::f16
                  : type == "torch.BFloat16Storage" ? Dtype::bf16
                  : type == "torch.IntStorage"      ? Dtype::i32
                  : type == "torch.LongStorage"     ? Dtype::i64
                                                    : Dtype::other;
    if (tensor.type == Dtype::other) return;
    // A seventh argument marks a view whose values are still to be negated.
    if (arguments.count() > 6 && !at(arguments[6]).entries.empty())
      throw_error(
          {"tensor '", to_printable(tensor.name), "' is a lazy view; clone it before saving"});
    archive_.limit.consume(count_elements(tensor.shape) * get_element_size(tensor.type));
    const std::string key = pickle_.format_key(storage[2]);
    if (!storages_.contains(key))
      storages_[key] = memory_.emplace_back(archive_.read(directory_ + "data/" + key));
    tensor.bytes = storages_[key];
    const Index offset = at(arguments[1]).number;
    const List<Index> strides = get_integers(arguments[3]);
    pickle_.require(offset >= 0 && offset <= tensor.count() &&
                    strides.size() == tensor.shape.size());
    tensor.bytes.remove_prefix(static_cast<std::size_t>(offset * get_element_size(tensor.type)));
    make_contiguous(tensor, strides, memory_);
  }

  // A dtype's first argument is its type code, and its state is (version, byte order, ...).
  void decode_numpy(const NumpyFields& fields, NamedTensor& tensor) {
    tensor.shape = get_integers(fields.shape);
    const PickleObject& dtype = at(fields.dtype);
    if (pickle_.get_function_name(dtype) != "numpy.dtype") return;
    const bool is_big_endian = at(pickle_.get_items(dtype.state, 2)[1]).text == ">";
    tensor.type = parse_numpy_type(at(pickle_.get_items(dtype.items[1], 1)[0]).text);
    if (tensor.type == Dtype::other) return;
    const PickleObject& data = at(fields.data);
    const bool is_encoded = pickle_.get_function_name(data) == "_codecs.encode";
    const std::string& text =
        is_encoded ? at(pickle_.get_items(data.items[1], 1)[0]).text : data.text;
    archive_.limit.consume(std::ssize(text));
    tensor.bytes = memory_.emplace_back(is_encoded ? pickle_.encode_latin1(text) : text);
    pickle_.require(count_elements(tensor.shape) == tensor.count());
    normalize_numpy_array(tensor, is_big_endian, fields.is_column_major, memory_);
  }

  void decode_python(Index index, NamedTensor& tensor) {
    const bool is_scalar = at(index).kind == Kind::real;
    const List<Index> items = is_scalar ? List<Index>{index} : at(index).items;
    if (!is_scalar) tensor.shape = {items.count()};
    archive_.limit.consume(8 * items.count());
    std::string& bytes = memory_.emplace_back(8 * items.size(), '\0');
    for (Index i = 0; i < items.count(); ++i) {
      const PickleObject& item = at(items[i]);
      if (item.kind != Kind::real && item.kind != Kind::integer) return;
      encode(item.kind == Kind::real ? item.real : static_cast<double>(item.number),
             bytes.data() + 8 * i);
    }
    tensor.type = Dtype::f64;
    tensor.bytes = bytes;
  }

  const Pickle& pickle_;
  ZipArchive& archive_;
  std::string directory_;
  std::deque<std::string>& memory_;
  std::map<std::string, std::string_view> storages_;
};

}  // namespace ffwd::detail
