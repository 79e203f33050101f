#pragma once

#include <cstdint>
#include <limits>

/// The activations that kernels can fuse, as plain data.
namespace stagewise {

/// A range that values are held to. NaN passes through.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  bool operator==(const Bounds&) const = default;
};

/// A function of one float. The default is the identity.
struct Activation {
  enum class Kind : std::uint8_t {
    Clamp,
    Abs,
    Cos,
    Elu,
    Erf,
    Exp,
    Gelu,
    GeluTanh,
    HardSigmoid,
    HardSwish,
    LeakyRelu,
    Log,
    Mish,
    Neg,
    Reciprocal,
    Sigmoid,
    Sin,
    Softplus,
    Sqrt,
    Square,
    Swish,
    Tanh,
  };

  Kind kind = Kind::Clamp;
  /// Those of `Clamp`; no limit for the other kinds.
  Bounds bounds;
  float alpha = 0;
  float beta = 0;

  bool operator==(const Activation&) const = default;
};

enum class BinaryKind : std::uint8_t { Add, Sub, Mul, Div, Max, Min, PRelu };

}  // namespace stagewise
