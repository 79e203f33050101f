// Arithmetic on broadcast inputs.

#include "graph/ops/elementwise.hpp"
#include "graph/ops/numbers.hpp"

namespace stagewise {
namespace {

template <typename Number>
bool is_negative(Number value) {
  return static_cast<double>(value) < 0;
}

/// Dividing the most negative integer by -1 traps, so that divisor takes another way.
template <typename Integer>
bool is_minus_one(Integer divisor) {
  if (divisor == 0) {
    fail("integer division by zero");
  }
  return static_cast<double>(divisor) == -1;
}

constexpr auto divide = []<typename Number>(Number one, Number other) -> Number {
  if constexpr (std::is_integral_v<Number>) {
    if (is_minus_one(other)) {
      return Minus()(Number{0}, one);
    }
  }
  return static_cast<Number>(one / other);
};

void evaluate_mod(const Call& call, Outputs outputs) {
  const bool sign_of_dividend = call.attributes().flag("fmod");
  const auto modulo = [=]<typename Number>(Number one, Number other) {
    Number rest{};
    if constexpr (std::is_integral_v<Number>) {
      rest = is_minus_one(other) ? Number{0} : static_cast<Number>(one % other);
    } else {
      rest = std::fmod(one, other);
    }
    const bool adjust = !sign_of_dividend && rest != 0 && is_negative(rest) != is_negative(other);
    return adjust ? Plus()(rest, other) : rest;
  };
  combine_elements(call.value(0), call.value(1), outputs[0], modulo);
}

constexpr auto raise_to = []<typename Number>(Number base, Number exponent) -> Number {
  if constexpr (std::is_integral_v<Number>) {
    if (!is_negative(exponent)) {
      Number result = 1;
      for (auto bits = static_cast<std::uint64_t>(+exponent); bits != 0; bits >>= 1) {
        result = (bits & 1) != 0 ? Times()(result, base) : result;
        base = Times()(base, base);
      }
      return result;
    }
  }
  return convert_number<Number>(std::pow(static_cast<double>(base), static_cast<double>(exponent)));
};

/// The exponent may have another type than the base.
void evaluate_pow(const Call& call, Outputs outputs) {
  const bool whole =
      kind_of(call.type(0)) == NumberKind::Integer && kind_of(call.type(1)) == NumberKind::Integer;
  const ElementType common = call.type(0) == call.type(1) ? call.type(0)
                             : whole                      ? ElementType::Int64
                                                          : ElementType::Float64;
  const Tensor exponent = reshaped(call.value(1), aligned_shape(call, 1));
  Tensor result = allocate_tensor(common, outputs[0].shape());
  combine_elements(converted(call.value(0), common), converted(exponent, common), result, raise_to);
  convert_elements(result, outputs[0]);
}

constexpr auto prelu = [](auto value, auto slope) {
  return is_negative(value) ? Times()(value, slope) : value;
};

template <typename Function>
void evaluate_fold(const Call& call, Outputs outputs) {
  Tensor& output = outputs[0];
  gather_strided(call.value(0), 0, broadcast_strides(call.value(0), output.shape().size()), output);
  for (std::size_t input = 1; input < call.input_count(); ++input) {
    combine_elements(output, call.value(input), output, Function());
  }
}

void evaluate_mean(const Call& call, Outputs outputs) {
  evaluate_fold<Plus>(call, outputs);
  const Tensor count = Tensor::of<std::uint64_t>({}, {call.input_count()});
  combine_elements(outputs[0], converted(count, call.type(0)), outputs[0], divide);
}

Operator variadic(std::string_view type, void (*evaluate)(const Call&, Outputs)) {
  return {.type = type, .inputs = {1, any_number}, .shapes = broadcast_shape, .evaluate = evaluate};
}

}  // namespace

Operators arithmetic_operators() {
  return {
      binary_operator("Add", Plus()),
      binary_operator("Sub", Minus()),
      binary_operator("Mul", Times()),
      binary_operator("Div", divide),
      binary_operator("PRelu", prelu),
      {.type = "Mod", .inputs = {2}, .shapes = broadcast_shape, .evaluate = evaluate_mod},
      {.type = "Pow",
       .inputs = {2},
       .types = first_type,
       .shapes = broadcast_shape,
       .evaluate = evaluate_pow},
      variadic("Max", evaluate_fold<Larger>),
      variadic("Min", evaluate_fold<Smaller>),
      variadic("Sum", evaluate_fold<Plus>),
      variadic("Mean", evaluate_mean),
  };
}

}  // namespace stagewise
