#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include <stagewise/tensor.hpp>

#include "graph/tensor/small_float.hpp"

/// Between element types and the C++ types that hold them.
namespace stagewise {

template <>
inline constexpr ElementType element_type_of<Float16> = ElementType::Float16;
template <>
inline constexpr ElementType element_type_of<BFloat16> = ElementType::BFloat16;

enum class NumberKind : std::uint8_t { None, Boolean, Integer, Floating };

NumberKind kind_of(ElementType type);
std::int64_t size_of(ElementType type);

inline bool is_byte(ElementType type) {
  return type == ElementType::UInt8 || type == ElementType::Int8;
}

/// The type with ONNX's number `code`. Declines the types that we lack, by name.
ElementType element_type_from_code(std::int64_t code);

/// 4 or 2 if `code` is ONNX's number for integers of so few bits, which no tensor holds; or else 0.
inline int narrow_integer_bits(int code) {
  return code == 21 || code == 22 ? 4 : code == 25 || code == 26 ? 2 : 0;
}

[[noreturn]] void fail_on_undefined_type();

[[noreturn]] void fail_on_strings();

/// Calls `visitor.template operator()<T>()` with the C++ type that holds `type`, which must be
/// that of a number or a bool.
template <typename Visitor>
decltype(auto) visit_type(ElementType type, const Visitor& visitor) {
  // clang-format off
  switch (type) {
    case ElementType::Float32: return visitor.template operator()<float>();
    case ElementType::Float64: return visitor.template operator()<double>();
    case ElementType::Float16: return visitor.template operator()<Float16>();
    case ElementType::BFloat16: return visitor.template operator()<BFloat16>();
    case ElementType::Bool: return visitor.template operator()<bool>();
    case ElementType::Int8: return visitor.template operator()<std::int8_t>();
    case ElementType::Int16: return visitor.template operator()<std::int16_t>();
    case ElementType::Int32: return visitor.template operator()<std::int32_t>();
    case ElementType::Int64: return visitor.template operator()<std::int64_t>();
    case ElementType::UInt8: return visitor.template operator()<std::uint8_t>();
    case ElementType::UInt16: return visitor.template operator()<std::uint16_t>();
    case ElementType::UInt32: return visitor.template operator()<std::uint32_t>();
    case ElementType::UInt64: return visitor.template operator()<std::uint64_t>();
    case ElementType::String: fail_on_strings();
    case ElementType::Undefined: break;
  }
  // clang-format on
  fail_on_undefined_type();
}

/// Likewise, but strings are visited too.
template <typename Visitor>
decltype(auto) visit_any_type(ElementType type, const Visitor& visitor) {
  return type == ElementType::String ? visitor.template operator()<std::string_view>()
                                     : visit_type(type, visitor);
}

/// The built-in type in which arithmetic on a `T` is done.
template <typename T>
using Arithmetic = std::conditional_t<std::is_class_v<T>, float, T>;

/// A numeric cast that is defined for every value: a float that an integer cannot hold
/// saturates, and NaN becomes 0.
template <typename To, typename From>
To convert_number(From from) {
  const Arithmetic<From> value = from;
  if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<Arithmetic<From>>(Limits::max())) {
      return Limits::max();
    }
    if (value <= static_cast<Arithmetic<From>>(Limits::min())) {
      return Limits::min();
    }
    return std::isnan(value) ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(static_cast<Arithmetic<To>>(value));
  }
}

}  // namespace stagewise
