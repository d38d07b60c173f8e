// Reads the NumPy arrays in a pickle. A pickle that refers to any other global is rejected.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ffwd/io/pickle/pickle.hpp"

namespace ffwd::detail {

class NumpyPickle {
 public:
  explicit NumpyPickle(ByteReader& file)
      : file_(skip_protocol(file)), pickle_(file, max_opcode_count) {}

  // The arrays, in the order in which they are stored.
  FFWD_COLD std::vector<RawArray> read_arrays() && {
    for (PickleObject& object : pickle_.objects) {
      if (object.kind == Pickle::Kind::global) check_name(object.text);
      if (pickle_.get_function_name(object) != "_codecs.encode") continue;
      // Protocol 2 has no bytes, so Python 3 writes them as text.
      const List<Index>& arguments = pickle_.get_items(object.items[1], 2);
      pickle_.require(at(arguments[1]).text == "latin1");
      object.text = pickle_.encode_latin1(extract_text(arguments[0]));
    }
    std::vector<RawArray> result;
    for (const PickleObject& object : pickle_.objects) {
      if (pickle_.get_function_name(object).ends_with("._frombuffer")) {
        const List<Index>& arguments =
            pickle_.get_items(object.items[1], 4);  // bytes, dtype, shape, order
        result.push_back(decode_array_object(arguments[2], arguments[1],
                                             at(arguments[3]).text != "C", arguments[0]));
      } else if (pickle_.get_function_name(object).ends_with("._reconstruct")) {
        // An array's state is (version, shape, dtype, column-major, bytes).
        const List<Index>& state = pickle_.get_items(object.state, 5);
        result.push_back(
            decode_array_object(state[1], state[2], at(state[3]).number != 0, state[4]));
      }
    }
    return result;
  }

 private:
  static constexpr Index max_opcode_count = 10'000;  // MNIST has about 300

  FFWD_COLD static ByteReader& skip_protocol(ByteReader& file) {
    std::string start = file.read_up_to(2);
    if (start.starts_with('\x80')) return file;
    start += file.read_up_to(2);
    file.throw_error({detect_file_type(start).empty()
                          ? "it is neither a pickle nor named as MNIST's files are"
                          : detect_file_type(start)});
  }

  PickleObject& at(Index object) { return pickle_.objects[object]; }

  FFWD_COLD void check_name(const std::string& name) const {
    const auto is_core_name = [&](const std::string& part) {  // NumPy 2 renamed the package.
      return name == "numpy.core." + part || name == "numpy._core." + part;
    };
    if (name != "numpy.ndarray" && name != "numpy.dtype" && name != "_codecs.encode" &&
        !is_core_name("multiarray._reconstruct") && !is_core_name("numeric._frombuffer")) {
      file_.throw_error(
          {"it calls ", to_printable(name), "; only plain NumPy arrays are supported"});
    }
  }

  // Moves the string out, since array data is large. A one-byte string is copied, because Python
  // interns those, so another array may refer to it.
  FFWD_COLD std::string extract_text(Index object) {
    std::string& text = at(object).text;
    return text.size() == 1 ? text : std::exchange(text, {});
  }

  FFWD_COLD RawArray decode_array_object(Index shape_tuple, Index dtype, bool is_column_major,
                                         Index bytes) {
    const List<Index>& shape = pickle_.get_items(shape_tuple, 1);
    if (shape.size() > 1 && is_column_major) file_.throw_error({"its arrays are column-major"});
    RawArray result{get_element_type(at(dtype)), at(shape[0]).number, 1, extract_text(bytes)};
    Index size = get_element_size(result.element_type);
    for (const Index dimension : shape) {
      const Index length = at(dimension).number;
      pickle_.require(length > 0 && length <= max_array_bytes / size);
      size *= length;
    }
    pickle_.require(size == std::ssize(result.bytes));
    result.feature_count = size / get_element_size(result.element_type) / result.sample_count;
    return result;
  }

  // A dtype's first argument is its name, and its state is (version, byte order, ...).
  FFWD_COLD ElementType get_element_type(const PickleObject& dtype) {
    pickle_.require(pickle_.get_function_name(dtype) == "numpy.dtype");
    if (at(pickle_.get_items(dtype.state, 2)[1]).text == ">")
      file_.throw_error({"its arrays are big-endian"});
    const std::string& name = at(pickle_.get_items(dtype.items[1], 1)[0]).text;
    if (name == "f4") return ElementType::f32;
    if (name == "f8") return ElementType::f64;
    if (name == "i8") return ElementType::i64;
    if (name == "i4") return ElementType::i32;
    if (name == "u1") return ElementType::u8;
    file_.throw_error({"it holds an array of type '", to_printable(name), "'"});
  }

  ByteReader& file_;
  Pickle pickle_;
};

}  // namespace ffwd::detail
