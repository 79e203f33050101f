#include "graph/ops/operator.hpp"

#include <algorithm>

#include "graph/base/limits.hpp"

namespace stagewise {

Call::Call(const Operation& operation, const Facts& facts) : operation_(operation) {
  inputs_ =
      mapped(operation.inputs, [&](OperandIndex input) { return input ? &facts[input] : nullptr; });
}

const Fact& Call::fact(std::size_t input) const {
  if (!has(input)) {
    fail("input {} is missing", input);
  }
  return *inputs_[input];
}

const Tensor& Call::scalar(std::size_t input) const {
  if (value(input).size() != 1) {
    fail("input {} must hold one element, but has shape {}", input, to_string(shape(input)));
  }
  return value(input);
}

Integers Call::integers(std::size_t input) const {
  if (!has(input)) {
    return {};
  }
  require_kind(input, NumberKind::Integer);
  return to_vector<std::int64_t>(value(input));
}

Integers Call::integers(std::size_t input, std::string_view attribute) const {
  return has(input) ? integers(input) : attributes().integers(attribute);
}

std::int64_t Call::axis(std::int64_t fallback) const {
  return normalise_axis(attributes().integer("axis", fallback), rank(0));
}

void Call::require_rank(std::size_t input, std::int64_t least, std::int64_t most) const {
  if (rank(input) < least || rank(input) > most) {
    const bool too_few = rank(input) < least;
    const char* const bound = least == most ? "" : too_few ? "at least " : "at most ";
    fail("input {} has shape {}, but must have {}{} axes", input, to_string(shape(input)), bound,
         too_few ? least : most);
  }
}

void Call::require_kind(std::size_t input, NumberKind kind) const {
  if (kind_of(type(input)) != kind) {
    const char* const wanted = kind == NumberKind::Floating  ? "a floating-point type"
                               : kind == NumberKind::Integer ? "an integer type"
                                                             : "bool";
    fail("input {} is {}, but must be {}", input, name_of(type(input)), wanted);
  }
}

void Call::require_shape(std::size_t input, const Shape& wanted) const {
  if (has(input) && !compatible(shape(input), wanted)) {
    fail("input {} has shape {}, but must have {}", input, to_string(shape(input)),
         to_string(wanted));
  }
}

void Operator::fill(const Call& call, Outputs results) const {
  if (std::ranges::any_of(results, [](const Tensor& result) { return result.size() > 0; })) {
    evaluate(call, results);
  }
}

Types same_type(const Call& call) {
  for (std::size_t input = 1; input < call.input_count(); ++input) {
    if (call.has(input) && call.type(input) != call.type(0)) {
      fail("input {} is {}, but input 0 is {}", input, name_of(call.type(input)),
           name_of(call.type(0)));
    }
  }
  return {call.type(0)};
}

Types floating_type(const Call& call) {
  call.require_kind(0, NumberKind::Floating);
  return same_type(call);
}

Types first_type(const Call& call) {
  return {call.type(0)};
}

Types indexed_type(const Call& call) {
  call.require_kind(1, NumberKind::Integer);
  return first_type(call);
}

Types values_and_indices(const Call& call) {
  return {call.type(0), ElementType::Int64};
}

Types index_type(const Call& /*call*/) {
  return {ElementType::Int64};
}

Shapes first_shape(const Call& call) {
  return {call.shape(0)};
}

Shapes free_shape(std::int64_t rank) {
  if (rank > limits::tensor_rank) {
    fail("the result has {} axes, and the limit is {}", rank, limits::tensor_rank);
  }
  return rank < 0 ? Shapes() : Shapes{Shape(rank, free_size)};
}

}  // namespace stagewise
