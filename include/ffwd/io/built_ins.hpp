// Looks up activations by name, for the formats that store them.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "ffwd/core/buffer.hpp"
#include "ffwd/core/floating_point_mode.hpp"
#include "ffwd/io/bytes.hpp"
#include "ffwd/ops/activations/activation.hpp"

namespace ffwd::detail {

// Calls visit(policy) with the first of `Types` that is named `name`, after setting its parameters.
template <class... Types, class Visit>
void visit_named([[maybe_unused]] std::string_view name,
                 [[maybe_unused]] std::span<const double> parameters,
                 [[maybe_unused]] const Visit& visit,
                 [[maybe_unused]] std::string_view kind = "activation") {
  [[maybe_unused]] const auto try_type = [&]<class F>(F policy) {
    if (name != get_policy_name<F>()) return false;
    if (get_policy_parameters(policy).size() != parameters.size())
      throw_error({kind, " '", name, "' has ", parameters.size(),
                   " parameters in the file, but its type has ",
                   get_policy_parameters(policy).size()});
    if constexpr (requires { policy.parameters(); }) {
      const double* next = parameters.data();
      std::apply(
          [&](auto&... fields) {
            ((fields = static_cast<std::remove_reference_t<decltype(fields)>>(*next++)), ...);
          },
          policy.parameters());
    }
    visit(policy);
    return true;
  };
  static_cast<void>((try_type(Types{}) || ...));
}

template <class Visit>
void visit_built_in(std::string_view name, std::span<const double> parameters, const Visit& visit) {
  std::apply([&]<class... Types>(Types...) { visit_named<Types...>(name, parameters, visit); },
             BuiltInActivations{});
}

template <class S>
std::optional<Activation<S>> find_built_in_activation(std::string_view name,
                                                      std::span<const double> parameters) {
  std::optional<Activation<S>> found;
  visit_built_in(name, parameters, [&](const auto& policy) { found.emplace(policy); });
  return found;
}

// Evaluates `activation` at six fixed points. The values identify a user-defined activation, which
// its name does not.
template <class S>
std::vector<double> sample_activation(const Activation<S>& activation) {
  const FpTrapGuard<S> fp_trap_guard;
  const Buffer<S> memory = Buffer<S>::zeros(6);
  const Block<S> z{memory.data(), 1, 0, 0};
  Index count = 0;
  for (const float value : {-7.5F, -1.25F, -0.25F, 0.5F, 2.0F, 9.0F}) z.data[count++] = value;
  activation.apply(choose_isa(), z.data, z.slice(0, 0, 1, count), nullptr);
  std::vector<double> values(z.data, z.data + count);
  for (double& value : values)
    value = is_finite(value) ? value : 0;  // JSON has only finite numbers
  return values;
}

// Compares two results of sample_activation() or sample_custom_op(), with a tolerance that covers
// the rounding error of float.
inline bool are_samples_equal(const std::vector<double>& a, const std::vector<double>& b) {
  return std::ranges::equal(
      a, b, [](double x, double y) { return std::abs(x - y) <= 2e-5 * (0.05 + std::abs(x)); });
}

}  // namespace ffwd::detail
