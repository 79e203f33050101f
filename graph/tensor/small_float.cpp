#include "graph/tensor/small_float.hpp"

#include <bit>
#include <cmath>

namespace stagewise {
namespace {

constexpr std::uint32_t float_infinity = 0x7f800000;
constexpr std::uint32_t half_infinity = 0x7c00;
constexpr std::uint32_t exponent_gap = (127U - 15U) << 23;

/// Drops the low `count` bits, rounding to the nearest even.
std::uint32_t round_off(std::uint32_t bits, int count) {
  const std::uint32_t odd = (bits >> count) & 1;
  return (bits + (1U << (count - 1)) - 1 + odd) >> count;
}

std::uint32_t half_magnitude(float magnitude) {
  if (std::isnan(magnitude)) {
    return half_infinity | 0x200;
  }
  if (magnitude >= 65520.0F) {
    return half_infinity;
  }
  if (magnitude < 0x1p-14F) {
    return static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  }
  return round_off(std::bit_cast<std::uint32_t>(magnitude) - exponent_gap, 13);
}

}  // namespace

Float16::Float16(float value)
    : bits(static_cast<std::uint16_t>((std::signbit(value) ? 0x8000U : 0U) |
                                      half_magnitude(std::fabs(value)))) {}

Float16::operator float() const {
  const std::uint32_t magnitude = bits & 0x7fffU;
  float result = 0;
  if (magnitude >= half_infinity) {
    result = std::bit_cast<float>(float_infinity | (magnitude << 13));
  } else if (magnitude < 0x400) {
    result = static_cast<float>(magnitude) * 0x1p-24F;
  } else {
    result = std::bit_cast<float>((magnitude << 13) + exponent_gap);
  }
  return (bits & 0x8000U) != 0 ? -result : result;
}

BFloat16::BFloat16(float value)
    : bits(static_cast<std::uint16_t>(
          std::isnan(value) ? 0x7fc0U : round_off(std::bit_cast<std::uint32_t>(value), 16))) {}

BFloat16::operator float() const {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

}  // namespace stagewise
