// What activations, costs and optimizers have in common: a name, parameters, and the way in which
// a kernel receives them.
#pragma once

#include <array>
#include <string_view>
#include <tuple>
#include <vector>

#include "ffwd/simd/math.hpp"

namespace ffwd::detail {

// The representative pack type with which concepts test whether a policy is vectorizable.
using AnyPack = portable::Pack<double>;

// A policy's `name`, or else the unqualified name of its type.
template <class Policy>
std::string_view get_policy_name() {
  if constexpr (requires { std::string_view(Policy::name); }) {
    return Policy::name;
  } else {
    std::string_view name = FFWD_SIGNATURE;  // "... [with Policy = ns::Name; ...]"
    name.remove_prefix(name.find(FFWD_BEFORE_POLICY) + sizeof FFWD_BEFORE_POLICY - 1);
    name = name.substr(0, name.find_first_of(";]<>"));
    return name.substr(name.find_last_of(": ") + 1);
  }
}

// The values of a policy's `parameters()`, if it has any. They distinguish two policies of one
// type.
template <class Policy>
std::vector<double> get_policy_parameters([[maybe_unused]] Policy& policy) {
  if constexpr (requires { policy.parameters(); }) {
    return std::apply(
        [](auto... values) { return std::vector<double>{static_cast<double>(values)...}; },
        policy.parameters());
  } else {
    return {};
  }
}

// Adapts a policy that is written for plain `double` to packs of one lane.
template <class Policy>
struct Lanewise {
  const Policy& policy;

  template <class T, class... Rest>
  T value(const T& x, const Rest&... rest) const {
    return policy.value(static_cast<double>(x.raw), static_cast<double>(rest.raw)...);
  }

  template <class T>
  T derivative(const T& x, const T& y) const {
    return policy.derivative(static_cast<double>(x.raw), static_cast<double>(y.raw));
  }

  template <class T, std::size_t N>
  T direction(const T& weight, const T& gradient, std::array<T, N>& state) const {
    std::array<double, N> values{};
    for (std::size_t i = 0; i != N; ++i) values[i] = static_cast<double>(state[i].raw);
    const T result = policy.direction(static_cast<double>(weight.raw),
                                      static_cast<double>(gradient.raw), values);
    for (std::size_t i = 0; i != N; ++i) state[i] = values[i];
    return result;
  }
};

// The policy at `address`, as a kernel uses it. A small one is copied, so that the compiler knows
// that no store changes its fields, and keeps them in registers.
template <class Policy>
FFWD_INLINE decltype(auto) load_policy(std::type_identity<Policy> /*type*/, const void* address) {
  const Policy& policy = *static_cast<const Policy*>(address);
  if constexpr (std::is_trivially_copyable_v<Policy> && sizeof(Policy) <= 256)
    return Policy(policy);
  else
    return policy;
}

template <class Policy>
FFWD_INLINE Lanewise<Policy> load_policy(std::type_identity<Lanewise<Policy>> /*type*/,
                                         const void* address) {
  return {*static_cast<const Policy*>(address)};
}

}  // namespace ffwd::detail

// The address of `kernel<S, Policy, ...>` for `isa` if the policy accepts packs, and otherwise that
// of the one-lane kernel.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FFWD_SELECT_POLICY_KERNEL(S, isa, accepts_packs, kernel, Policy, ...)                     \
  ([&] {                                                                                          \
    if constexpr (accepts_packs)                                                                  \
      return FFWD_SELECT_KERNEL(S, isa, kernel<S, Policy __VA_OPT__(, ) __VA_ARGS__>);            \
    else                                                                                          \
      return static_cast<void>(isa),                                                              \
             &::ffwd::detail::portable::kernel<S, ::ffwd::detail::Lanewise<Policy> __VA_OPT__(, ) \
                                                      __VA_ARGS__>;                               \
  }())
// NOLINTEND(bugprone-macro-parentheses)
