// The number formats in which matrix products may be computed.
#pragma once

#include <concepts>
#include <string_view>

#include "ffwd/core/system/cpu_features.hpp"
#include "ffwd/kernels/gemm/low_precision.hpp"
#include "ffwd/simd/isa.hpp"

namespace ffwd {

/// The number format of matrix products. It is a hint: a layer uses `float` if the processor or its
/// shape would give no speedup. It is used like an enumeration, but is a template so that a program
/// compiles only the values that it names.
template <class = void>
class BasicPrecision {
 public:
  // NOLINTBEGIN(readability-identifier-naming)
  static const BasicPrecision Full;      ///< The network's scalar type.
  static const BasicPrecision Bfloat16;  ///< For training and prediction.
  static const BasicPrecision Int16;     ///< For training and prediction.
  static const BasicPrecision Int8;      ///< For prediction only.
  // NOLINTEND(readability-identifier-naming)

  /// Full.
  constexpr BasicPrecision() = default;

  /// "full", "bfloat16", "int16" or "int8".
  std::string_view name() const { return name_; }
  /// Whether both are the same format.
  bool operator==(const BasicPrecision& other) const { return name_ == other.name_; }

  /// @cond INTERNAL
  template <std::floating_point S>
  const detail::LowPrecisionGemm<S>* find_gemm([[maybe_unused]] detail::Isa isa) const {
    if (find_gemm_ == nullptr) return nullptr;
    if constexpr (std::same_as<S, float>) return find_gemm_(isa);
    detail::throw_error({"the precision ", name_, " needs a Network<float>"});
  }
  /// @endcond

 private:
  using FindGemm = const detail::LowPrecisionGemm<float>* (*)(detail::Isa);
  constexpr BasicPrecision(std::string_view name, FindGemm function)
      : name_(name), find_gemm_(function) {}

  std::string_view name_ = "full";
  FindGemm find_gemm_ = nullptr;
};

/// @cond INTERNAL
template <class T>
constinit const BasicPrecision<T> BasicPrecision<T>::Full{};
template <class T>
constinit const BasicPrecision<T> BasicPrecision<T>::Bfloat16{
    "bfloat16", &detail::find_packed_gemm<detail::LaneFormat::Bfloat16>};
template <class T>
constinit const BasicPrecision<T> BasicPrecision<T>::Int16{
    "int16", &detail::find_packed_gemm<detail::LaneFormat::Int16>};
template <class T>
constinit const BasicPrecision<T> BasicPrecision<T>::Int8{
    "int8", &detail::find_packed_gemm<detail::LaneFormat::Int8>};
/// @endcond

/// See BasicPrecision.
using Precision = BasicPrecision<>;

/// Asks Linux to let this process use Intel's AMX, and returns whether it may. Trainers and
/// predictors that are made afterwards use it for Bfloat16 and Int8. ffwd never asks by itself,
/// since the permission cannot be revoked, and makes signal stacks need about 11 KB.
inline bool allow_amx() { return detail::request_amx_permission(); }

}  // namespace ffwd

#if !defined(FFWD_COMPILED)
#include "ffwd/kernels/gemm/packed_gemm.hpp"
#endif
