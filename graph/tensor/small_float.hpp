#pragma once

#include <cstdint>

/// The 16-bit floating-point types.
namespace stagewise {

/// IEEE 754 binary16. Arithmetic goes through `float`; narrowing rounds to the nearest even.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  operator float() const;  // NOLINT(google-explicit-constructor): widening loses nothing

  std::uint16_t bits;
};

/// The upper half of a `float`, with the same rules.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  operator float() const;  // NOLINT(google-explicit-constructor): widening loses nothing

  std::uint16_t bits;
};

}  // namespace stagewise
