// Mathematical functions of one number.

#include <cmath>

#include "graph/ops/elementwise.hpp"

namespace stagewise {
namespace {

/// Wraps around for the most negative integer.
template <typename Number>
Number negate(Number value) {
  if constexpr (std::is_integral_v<Number>) {
    return static_cast<Number>(0 - static_cast<std::uint64_t>(value));
  } else {
    return -value;
  }
}

void evaluate_abs(const Call& call, Outputs outputs) {
  map_elements(call.value(0), outputs[0],
               [](auto value) { return std::signbit(value) ? negate(value) : value; });
}

void evaluate_neg(const Call& call, Outputs outputs) {
  map_elements(call.value(0), outputs[0], [](auto value) { return negate(value); });
}

void evaluate_sign(const Call& call, Outputs outputs) {
  map_elements(call.value(0), outputs[0], [](auto value) {
    const auto real = static_cast<float>(std::signbit(value) ? -1 : 1);
    return value == 0 || std::isnan(value) ? value : convert_number<decltype(value)>(real);
  });
}

}  // namespace

Operators unary_operators() {
  return {
      {.type = "Abs", .evaluate = evaluate_abs},
      {.type = "Neg", .evaluate = evaluate_neg},
      {.type = "Sign", .evaluate = evaluate_sign},
      real_operator("Acos", std::acos),
      real_operator("Acosh", std::acosh),
      real_operator("Asin", std::asin),
      real_operator("Asinh", std::asinh),
      real_operator("Atan", std::atan),
      real_operator("Atanh", std::atanh),
      real_operator("Ceil", std::ceil),
      real_operator("Cos", std::cos),
      real_operator("Cosh", std::cosh),
      real_operator("Erf", std::erf),
      real_operator("Exp", std::exp),
      real_operator("Expm1", std::expm1),
      real_operator("Floor", std::floor),
      real_operator("Log", std::log),
      real_operator("Log1p", std::log1p),
      real_operator(
          "Reciprocal", +[](double value) { return 1 / value; }),
      real_operator("Round", std::nearbyint),
      real_operator("Sin", std::sin),
      real_operator("Sinh", std::sinh),
      real_operator("Sqrt", std::sqrt),
      real_operator("Tan", std::tan),
      real_operator("Tanh", std::tanh),
  };
}

}  // namespace stagewise
