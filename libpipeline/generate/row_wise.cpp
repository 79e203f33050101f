#include "libpipeline/generate/row_wise.hpp"

#include <algorithm>

#include "graph/ops/next_token.hpp"
#include "graph/ops/paged_attention.hpp"
#include "libpipeline/generate/step_graph.hpp"

namespace stagewise::generate {
namespace {

bool is_any(const Operation& operation, std::initializer_list<std::string_view> types) {
  return std::ranges::any_of(types, [&](std::string_view type) { return operation.is(type); });
}

/// The number of rows is free, so an axis of a fixed size is not theirs.
bool is_within_row(const Call& call, std::int64_t axis) {
  const Shape shape = call.fact(0).shape.value_or(Shape());
  return !shape.empty() && normalise_axis(axis, std::ssize(shape)) + 1 == std::ssize(shape) &&
         shape.back() != free_size;
}

bool is_row_wise(const Graph& graph, const Operation& operation) {
  const Call call(operation, graph.facts);
  // A value that follows from the number of rows, such as a `Range`, would stand for positions.
  const auto counts_rows = [&](OperandIndex input) {
    return input && graph.facts[input].follows_shapes && graph.constant(input) == nullptr;
  };
  if (std::ranges::any_of(operation.inputs, counts_rows)) {
    return operation.is("Reshape") && !counts_rows(operation.inputs[0]);
  }
  if (is_any(operation,
             {"Gemm", "MatMul", "com.microsoft.MatMulNBits", "com.microsoft.MatMulBnb4"})) {
    return !operation.attributes.flag("transA") && is_within_row(call, -1) && call.fact(1).shape &&
           is_fixed(call.shape(1));
  }
  if (is_any(operation, {"Gather", "com.microsoft.GatherBlockQuantized"})) {
    const Shape table = call.fact(0).shape.value_or(Shape{free_size});
    const bool picks_rows = operation.name.starts_with(step_origin_name) && table.size() == 3;
    return is_fixed(table) || picks_rows;
  }
  if (is_any(operation, {"RMSNormalization", "LayerNormalization"})) {
    return is_within_row(call, operation.attributes.integer("axis", -1));
  }
  if (is_any(operation, {"Split", "Concat"})) {
    return is_within_row(call, operation.attributes.integer("axis", 0));
  }
  if (operation.is("Slice")) {
    // Without axes, it starts from the first.
    const Integers axes = call.knows(3) ? call.integers(3, "axes") : Integers();
    return axes.size() == 1 && is_within_row(call, axes[0]);
  }
  if (operation.is("RotaryEmbedding")) {
    return !call.knows(3);
  }
  return is_any(operation, {paged_attention_type,
                            next_token_type,
                            "Add",
                            "Cast",
                            "Clip",
                            "Div",
                            "Erf",
                            "Gelu",
                            "Identity",
                            "Mul",
                            "Neg",
                            "Pow",
                            "Relu",
                            "Reshape",
                            "Sigmoid",
                            "Squeeze",
                            "Sub",
                            "Tanh",
                            "Transpose",
                            "Unsqueeze"});
}

}  // namespace

void require_row_wise(const Graph& graph) {
  for (const Operation& operation : graph.operations) {
    if (!graph.facts[operation.outputs.at(0)].follows_shapes && !is_row_wise(graph, operation)) {
      fail("{} might mix the tokens of different sequences, so the model cannot generate",
           operation.label());
    }
  }
}

}  // namespace stagewise::generate
