#pragma once

#include <cstdint>

namespace stagewise {

/// What the factors of a model's float32 convolutions and matrix products may be rounded to. A
/// backend that lacks a format takes a more precise one. Sums stay in float32.
enum class Precision : std::uint8_t {
  Float32,
  BFloat16,
  TensorFloat32,
  /// The values between the products may be float16 too.
  Float16,
};

}  // namespace stagewise
