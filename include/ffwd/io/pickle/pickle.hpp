// Parses a Python pickle as data. A pickle is a program for a stack machine. This interpreter
// executes no calls: it records the function and the arguments of each.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ffwd/core/list.hpp"
#include "ffwd/io/byte_reader.hpp"
#include "ffwd/io/mnist/array.hpp"

namespace ffwd::detail {

// Any Python object. It refers to others by their indices in Pickle::objects.
struct PickleObject {
  enum class Kind { other, integer, real, text, global, call, persistent };

  Kind kind = Kind::other;
  std::string text{};  // or bytes, or a global's "module.name"
  Index number = 0;
  List<Index> items{};    // of a tuple or list; a call's function and arguments; a persistent id
  List<Index> entries{};  // of a dict: a key, its value, the next key, and so on
  Index state = 0;        // the argument of BUILD
  double real = 0;
};

class Pickle {
 public:
  using Kind = PickleObject::Kind;

  FFWD_COLD Pickle(ByteReader& file, Index max_opcode_count) : file_(file) {
    for (Index count = 0; execute(file_.read(1)[0]); ++count) {
      if (count == max_opcode_count)
        file_.throw_error({"it has more than ", max_opcode_count, " instructions"});
    }
    file_.expect_end();
  }

  Index root() const {
    require(!stack_.empty());
    return stack_.back();
  }

  // A call's function, or "" for any other object.
  std::string_view get_function_name(const PickleObject& object) const {
    return object.kind == Kind::call ? std::string_view(objects[object.items[0]].text) : "";
  }

  // A dict key that is an integer or a string, as printable text.
  std::string format_key(Index key) const {
    return objects[key].kind == Kind::integer ? str_cat({objects[key].number})
                                              : to_printable(objects[key].text, 200);
  }

  // The items of `tuple`. Throws if it has fewer than `min_count`.
  const List<Index>& get_items(Index tuple, Index min_count) const {
    require(objects[tuple].items.count() >= min_count);
    return objects[tuple].items;
  }

  FFWD_COLD void require(bool is_valid) const {
    if (!is_valid) file_.throw_error({"the pickle is malformed"});
  }

  // Protocol 2 stores a bytes object as a call that encodes UTF-8 `text` as Latin-1. UTF-8 stores
  // the code points 0x80 to 0xFF as 110000xx 10xxxxxx.
  std::string encode_latin1(std::string text) const {
    std::size_t size = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
      int code = text[i] & 0xFF;
      if (code >= 0x80) {
        const int next = text[++i] & 0xFF;
        require((code & 0xFE) == 0xC2 && (next & 0xC0) == 0x80);
        code = (code & 0x03) << 6 | (next & 0x3F);
      }
      text[size++] = static_cast<char>(code);
    }
    text.resize(size);
    return text;
  }

  List<PickleObject> objects{{}};  // Object 0 is None.

 private:
  // The opcodes are those of Python's pickletools. Returns false at STOP.
  FFWD_COLD bool execute(char opcode) {
    switch (opcode) {
      case '.': return false;
      case '(': marks_.push_back(stack_.count()); break;
      case '\x80': file_.read(1); break;  // PROTO
      case '\x95': file_.read(8); break;  // FRAME
      case 'G': push_real(); break;
      case 'N': stack_.push_back(0); break;
      case ')':
      case ']':
      case '}':
      case '\x8F': push({}); break;
      case '\x89': push_integer(0); break;
      case '\x88': push_integer(1); break;
      case 'K': push_integer(read_integer<std::uint8_t>()); break;
      case 'M': push_integer(read_integer<std::uint16_t>()); break;
      case 'J': push_integer(read_integer<std::int32_t>()); break;
      case '\x8A': push_long(); break;
      case 'U':
      case 'C':
      case '\x8C': push_text(read_integer<std::uint8_t>()); break;
      case 'T':
      case 'B':
      case 'X': push_text(read_integer<std::uint32_t>()); break;
      case '\x8E':
      case '\x96': push_text(read_integer<std::int64_t>()); break;
      case '\x85':
      case '\x86':
      case '\x87': push({.items = pop(opcode - '\x84')}); break;
      case 't':
      case '\x91': push({.items = pop_to_mark()}); break;
      case 'a': extend(&PickleObject::items, pop(1)); break;
      case 'e':
      case '\x90': extend(&PickleObject::items, pop_to_mark()); break;
      case 's': extend(&PickleObject::entries, pop(2)); break;
      case 'u': extend(&PickleObject::entries, pop_to_mark()); break;
      case 'q': memo_[read_integer<std::uint8_t>()] = root(); break;
      case 'r': memo_[read_integer<std::uint32_t>()] = root(); break;
      case '\x94': memo_.emplace(std::ssize(memo_), root()); break;
      case 'h': push_memoized(read_integer<std::uint8_t>()); break;
      case 'j': push_memoized(read_integer<std::uint32_t>()); break;
      case 'c': {
        const std::string module = read_line();
        push({Kind::global, module + "." + read_line()});
        break;
      }
      case '\x93': {
        const List<Index> names = pop(2);
        push({Kind::global,
              to_printable(objects[names[0]].text) + "." + to_printable(objects[names[1]].text)});
        break;
      }
      case 'R':
      case '\x81': push({.kind = Kind::call, .items = pop(2)}); break;
      case 'Q': push({.kind = Kind::persistent, .items = pop(1)}); break;
      case 'b': {
        const Index state = pop(1)[0];
        top().state = state;
        break;
      }
      default: file_.throw_error({"pickle opcode ", opcode & 0xFF, " is not supported"});
    }
    return true;
  }

  template <class T>
  FFWD_COLD Index read_integer() {
    return decode<T>(file_.read(sizeof(T)).data());
  }

  FFWD_COLD std::string read_line() {
    std::string text;
    for (std::string c; (c = file_.read(1)) != "\n"; text += c) require(text.size() < 256);
    return text;
  }

  FFWD_COLD void push(PickleObject object) {
    stack_.push_back(objects.count());
    objects.push_back(std::move(object));
  }

  void push_integer(Index value) { push({.kind = Kind::integer, .number = value}); }

  FFWD_COLD void push_real() {
    push({.kind = Kind::real, .real = decode<double, std::endian::big>(file_.read(8).data())});
  }

  // A negative value or one of 2^55 or more, which no size has, becomes an opaque object.
  FFWD_COLD void push_long() {
    std::string bytes = file_.read(read_integer<std::uint8_t>());
    if (bytes.size() > 7 || (!bytes.empty() && (bytes.back() & 0x80) != 0)) return push({});
    bytes.resize(8);
    push_integer(decode<std::int64_t>(bytes.data()));
  }

  FFWD_COLD void push_text(Index size) {
    if (size < 0 || size > max_array_bytes - total_bytes_)
      file_.throw_error({"it claims more than the limit of ", max_array_bytes, " bytes"});
    total_bytes_ += size;
    push({Kind::text, file_.read(size)});
  }

  PickleObject& top() {
    require(root() != 0);
    return objects[root()];
  }

  FFWD_COLD void extend(List<Index> PickleObject::* list, const List<Index>& items) {
    (top().*list).insert((top().*list).end(), items.begin(), items.end());
  }

  FFWD_COLD List<Index> pop(Index count) {
    require(count >= 0 && count <= stack_.count());
    List<Index> items(stack_.end() - count, stack_.end());
    stack_.erase(stack_.end() - count, stack_.end());
    return items;
  }

  FFWD_COLD List<Index> pop_to_mark() {
    require(!marks_.empty());
    const Index mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.count() - mark);
  }

  FFWD_COLD void push_memoized(Index key) {
    require(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  ByteReader& file_;
  List<Index> stack_;
  List<Index> marks_;
  std::map<Index, Index> memo_;
  Index total_bytes_ = 0;
};

}  // namespace ffwd::detail
