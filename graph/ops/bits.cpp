// Operators on the bits of numbers.

#include <algorithm>

#include "graph/ops/elementwise.hpp"

namespace stagewise {
namespace {

Types integer_type(const Call& call) {
  call.require_kind(0, NumberKind::Integer);
  return same_type(call);
}

/// Applies `function` to the inputs as 64-bit integers, and keeps the low bits.
void combine_bits(const Call& call, Tensor& output,
                  const std::function<std::int64_t(std::int64_t, std::int64_t)>& function) {
  const Integers first = call.integers(0);
  const Integers second = call.integers(1);
  const std::size_t rank = output.shape().size();
  Integers result;
  StridedWalk<2>(output.shape(),
                 {broadcast_strides(call.value(0), rank), broadcast_strides(call.value(1), rank)})
      .for_elements([&](const auto& offsets) {
        result.push_back(function(first[offsets[0]], second[offsets[1]]));
      });
  convert_elements(Tensor::of(output.shape(), result), output);
}

template <typename Function>
void evaluate_bitwise(const Call& call, Outputs outputs) {
  combine_bits(call, outputs[0], Function());
}

void evaluate_shift(const Call& call, Outputs outputs) {
  call.attributes().required<std::string>("direction");
  const bool is_left = call.attributes().choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const std::int64_t width = 8 * size_of(call.type(0));
  const bool has_sign = call.type(0) != ElementType::UInt64;  // The narrower ones stay positive.
  combine_bits(call, outputs[0], [=](std::int64_t value, std::int64_t count) -> std::int64_t {
    const bool fills = !is_left && has_sign && value < 0;
    if (count < 0 || count >= width) {
      return fills ? -1 : 0;
    }
    const auto bits = static_cast<std::uint64_t>(value);
    return fills ? value >> count
                 : static_cast<std::int64_t>(is_left ? bits << count : bits >> count);
  });
}

void evaluate_bitwise_not(const Call& call, Outputs outputs) {
  std::ranges::transform(call.value(0).bytes(), outputs[0].bytes().begin(), std::bit_not<>());
}

Types bit_cast_type(const Call& call) {
  const ElementType type = element_type_from_code(call.attributes().required<std::int64_t>("to"));
  if (size_of(type) != size_of(call.type(0))) {
    fail("{} and {} differ in width", name_of(call.type(0)), name_of(type));
  }
  return {type};
}

/// A byte other than 0 or 1 is no valid bool.
void evaluate_bit_cast(const Call& call, Outputs outputs) {
  if (outputs[0].type() == ElementType::Bool) {
    convert_elements(call.value(0), outputs[0]);
  } else {
    copy_bytes(call.value(0), outputs[0]);
  }
}

Operator on_two(std::string_view type, void (*evaluate)(const Call&, Outputs)) {
  return {.type = type,
          .inputs = {2},
          .types = integer_type,
          .shapes = broadcast_shape,
          .evaluate = evaluate};
}

}  // namespace

Operators bits_operators() {
  return {
      {.type = "BitCast", .types = bit_cast_type, .evaluate = evaluate_bit_cast},
      on_two("BitShift", evaluate_shift),
      on_two("BitwiseAnd", evaluate_bitwise<std::bit_and<>>),
      on_two("BitwiseOr", evaluate_bitwise<std::bit_or<>>),
      on_two("BitwiseXor", evaluate_bitwise<std::bit_xor<>>),
      {.type = "BitwiseNot", .types = integer_type, .evaluate = evaluate_bitwise_not},
  };
}

}  // namespace stagewise
