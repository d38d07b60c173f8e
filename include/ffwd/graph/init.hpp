// Weight initialization schemes.
#pragma once

namespace ffwd {

/// The distribution of a dense layer's initial weights. Biases start at zero unless stated
/// otherwise.
enum class Init {
  Auto,            ///< The activation's `init`: He for rectifiers, and Glorot by default.
  Glorot,          ///< Xavier: uniform, with variance 2 / (inputs + outputs).
  He,              ///< Kaiming: uniform, with variance 2 / inputs.
  LeCun,           ///< Normal, with variance 1 / inputs.
  StandardNormal,  ///< Normal, with variance 1, for the biases too.
  Siren,           ///< For Sine (Sitzmann et al., 2020). The biases are random too.
};

}  // namespace ffwd
