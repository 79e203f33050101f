// Comparisons, Boolean logic and selection.

#include <algorithm>
#include <cmath>

#include "graph/ops/elementwise.hpp"

namespace stagewise {
namespace {

Types comparison_type(const Call& call) {
  same_type(call);
  return {ElementType::Bool};
}

Types boolean_type(const Call& call) {
  call.require_kind(0, NumberKind::Boolean);
  return same_type(call);
}

template <typename Test>
void test_elements(const Call& call, Outputs outputs, const Test& test) {
  visit_type(call.type(0), [&]<typename T>() {
    std::ranges::transform(call.value(0).values<T>(), outputs[0].values<bool>().begin(),
                           [&](Arithmetic<T> value) { return test(value); });
  });
}

void evaluate_not(const Call& call, Outputs outputs) {
  const auto values = call.value(0).values<bool>();
  std::transform(values.begin(), values.end(), outputs[0].values<bool>().begin(),
                 std::logical_not<>());
}

void evaluate_is_nan(const Call& call, Outputs outputs) {
  test_elements(call, outputs, [](auto value) { return std::isnan(value); });
}

void evaluate_is_inf(const Call& call, Outputs outputs) {
  const bool negative = call.attributes().flag("detect_negative", true);
  const bool positive = call.attributes().flag("detect_positive", true);
  test_elements(call, outputs, [=](double value) {
    return std::isinf(value) && (value < 0 ? negative : positive);
  });
}

Operator equal_operator() {
  Operator equal = binary_operator("Equal", std::equal_to<>(), comparison_type);
  equal.evaluate = [on_numbers = equal.evaluate](const Call& call, Outputs outputs) {
    if (call.type(0) != ElementType::String) {
      on_numbers(call, outputs);
      return;
    }
    bool* next = outputs[0].values<bool>().data();
    for_string_pairs(call, [&](auto one, auto other) { *next++ = one == other; });
  };
  return equal;
}

Types where_type(const Call& call) {
  call.require_kind(0, NumberKind::Boolean);
  if (call.type(1) != call.type(2)) {
    fail("the choices are {} and {}, but must have one type", name_of(call.type(1)),
         name_of(call.type(2)));
  }
  return {call.type(1)};
}

void evaluate_where(const Call& call, Outputs outputs) {
  const Shape& shape = outputs[0].shape();
  const auto strides = [&](std::size_t input) {
    return broadcast_strides(call.value(input), shape.size());
  };
  const StridedWalk<3> walk(shape, {strides(0), strides(1), strides(2)});
  const auto condition = call.value(0).values<bool>();
  visit_any_type(call.type(1), [&]<typename T>() {
    const auto chosen = call.value(1).values<T>();
    const auto otherwise = call.value(2).values<T>();
    T* next = outputs[0].values<T>().data();
    walk.for_elements([&](const auto& offsets) {
      *next++ = condition[offsets[0]] ? chosen[offsets[1]] : otherwise[offsets[2]];
    });
  });
}

}  // namespace

Operators logic_operators() {
  return {
      equal_operator(),
      binary_operator("Greater", std::greater<>(), comparison_type),
      binary_operator("GreaterOrEqual", std::greater_equal<>(), comparison_type),
      binary_operator("Less", std::less<>(), comparison_type),
      binary_operator("LessOrEqual", std::less_equal<>(), comparison_type),
      binary_operator("And", std::logical_and<>(), boolean_type),
      binary_operator("Or", std::logical_or<>(), boolean_type),
      binary_operator("Xor", std::not_equal_to<>(), boolean_type),
      {.type = "Not", .types = boolean_type, .evaluate = evaluate_not},
      {.type = "IsInf", .types = comparison_type, .evaluate = evaluate_is_inf},
      {.type = "IsNaN", .types = comparison_type, .evaluate = evaluate_is_nan},
      {.type = "Where",
       .inputs = {3},
       .types = where_type,
       .shapes = broadcast_shape,
       .evaluate = evaluate_where},
  };
}

}  // namespace stagewise
