// A std::vector that is indexed as Eigen's types are, by a signed integer.
#pragma once

#include <cstddef>
#include <vector>

namespace ffwd::detail {

template <class T>
class List : public std::vector<T> {
 public:
  using std::vector<T>::vector;
  std::ptrdiff_t count() const { return static_cast<std::ptrdiff_t>(this->size()); }
  auto& operator[](this auto&& self, std::ptrdiff_t i) { return self.data()[i]; }
};

}  // namespace ffwd::detail
