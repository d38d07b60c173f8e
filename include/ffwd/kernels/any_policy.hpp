// A policy of any type, with the kernels that run it on a block of values.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <new>

#include "ffwd/core/built_in.hpp"
#include "ffwd/core/random.hpp"
#include "ffwd/core/range.hpp"
#include "ffwd/kernels/policy.hpp"

namespace ffwd::detail {

// `Table` is as in built_in.hpp. Its functions take an Isa, and return a `Kernel` whose first
// argument is the policy's address.
//
// A policy of a few numbers is stored in place, so a real-time thread can copy it without
// allocating or freeing. Any other is shared between the copies.
template <class Table>
class AnyPolicy {
 public:
  AnyPolicy() = default;

  template <class Policy>
  AnyPolicy(Policy policy)
      : name_(get_policy_name<Policy>()),
        built_in_index_(type_index<Policy, typename Table::BuiltIns>) {
    for (int i = 0; i < isa_count; ++i)
      kernels_.data()[i] = find_kernel_selector<Table, Policy>()(Isa{i});
    if constexpr (requires { policy.parameters(); }) {
      get_parameters_ =
          [](const void* address) {  // parameters() is not const, since loading writes through it.
            return get_policy_parameters(*static_cast<Policy*>(const_cast<void*>(address)));
          };
    }
    if constexpr (std::is_trivially_copyable_v<Policy> && sizeof(Policy) <= sizeof in_place_ &&
                  alignof(Policy) <= alignof(double)) {
      new (in_place_) Policy(std::move(policy));
    } else {
      shared_ = std::make_shared<Policy>(std::move(policy));
    }
  }

  // There are no moves, so none is ever left empty.
  AnyPolicy(const AnyPolicy&) = default;
  AnyPolicy& operator=(const AnyPolicy&) = default;
  ~AnyPolicy() = default;

  const Table::Kernel& get_kernel(Isa isa) const { return kernels_[static_cast<std::size_t>(isa)]; }

  std::string_view name() const { return name_; }
  std::vector<double> parameters() const {
    return get_parameters_ == nullptr ? std::vector<double>() : get_parameters_(address());
  }

  // Of the name and the parameters.
  std::uint64_t hash(std::uint64_t seed) const {
    for (const char letter : name_) seed = mix(seed, static_cast<unsigned char>(letter));
    for (const double value : parameters()) seed = mix(seed, std::bit_cast<std::uint64_t>(value));
    return seed;
  }

  int built_in_index() const { return built_in_index_; }  // -1 for a user's type
  bool is_built_in() const { return built_in_index_ >= 0; }
  bool would_free_on_assignment(const AnyPolicy& other) const {
    return shared_ && shared_ != other.shared_;
  }
  bool is_same(const AnyPolicy& other) const {
    return kernels_ == other.kernels_ && shared_ == other.shared_ &&
           std::memcmp(in_place_, other.in_place_, sizeof in_place_) == 0;
  }

  template <class Policy>
  bool holds() const {
    constexpr int index = type_index<Policy, typename Table::BuiltIns>;
    return built_in_index_ == index && (index >= 0 || name_ == get_policy_name<Policy>());
  }

  const void* address() const { return shared_ ? shared_.get() : in_place_; }

 private:
  std::array<typename Table::Kernel, isa_count> kernels_{};
  std::shared_ptr<const void> shared_;
  alignas(double) std::byte in_place_[48] = {};
  std::string_view name_;
  std::vector<double> (*get_parameters_)(const void*) = nullptr;
  int built_in_index_ = -1;
};

}  // namespace ffwd::detail
