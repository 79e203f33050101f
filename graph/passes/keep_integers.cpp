#include <algorithm>
#include <array>

#include "graph/ir/editor.hpp"
#include "graph/ops/inference.hpp"
#include "graph/ops/quantisation.hpp"
#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

/// Whether each element of its one output is some element of its data: of its first input, or of
/// any input of a `Concat`.
bool only_picks(const Operation& operation) {
  constexpr std::array types{"Concat",  "DepthToSpace", "Flatten",  "Identity",
                             "MaxPool", "Reshape",      "Slice",    "SpaceToDepth",
                             "Squeeze", "Transpose",    "Unsqueeze"};
  return operation.outputs.size() == 1 && !operation.is_break &&
         std::ranges::any_of(types, [&](const char* type) { return operation.is(type); });
}

std::size_t data_inputs(const Operation& picker) {
  return picker.is("Concat") ? picker.inputs.size() : 1;
}

/// Where an operation has the zero points of its first input and of its output; 0 for none.
std::array<std::size_t, 2> zero_inputs(const Operation& operation) {
  if (operation.is("QLinearConv") || operation.is("QLinearMatMul")) {
    return {2, 7};
  }
  const bool reads = operation.is("DequantizeLinear") || operation.is("ConvInteger") ||
                     operation.is("MatMulInteger");
  return {reads ? 2U : 0U, operation.is("QuantizeLinear") ? 2U : 0U};
}

bool is_signed_activation(const Graph& graph, OperandIndex operand) {
  return operand && graph.facts[operand].type == ElementType::Int8 &&
         graph.constant(operand) == nullptr;
}

/// Whether only zero points would change if all signed activations were 128 more.
bool can_be_unsigned(const Graph& graph) {
  const auto is_signed = [&](OperandIndex operand) { return is_signed_activation(graph, operand); };
  const auto can_change = [&](const Operation& operation) {
    if (only_picks(operation) && is_signed(operation.outputs[0])) {
      return std::ranges::all_of(std::span(operation.inputs).first(data_inputs(operation)),
                                 is_signed);
    }
    const auto [reading, making] = zero_inputs(operation);
    const auto has_zero = [&](std::size_t input) {
      return input > 0 && graph.constant(operation.input(input)) != nullptr;
    };
    const bool may_read = has_zero(reading) || operation.is("Shape");
    return std::ranges::count_if(operation.reads(), is_signed) <=
               (may_read && is_signed(operation.input(0)) ? 1 : 0) &&
           (has_zero(making) || std::ranges::none_of(operation.outputs, is_signed));
  };
  return std::ranges::none_of(graph.inputs, is_signed) &&
         std::ranges::none_of(graph.outputs, is_signed) &&
         std::ranges::all_of(graph.operations, can_change);
}

/// Processors multiply unsigned activations by signed weights.
void make_unsigned(Graph& graph) {
  Editor editor(graph);
  for (Operation operation : editor.old()) {
    const auto shift_zero = [&](std::size_t input, OperandIndex levels) {
      if (input > 0 && is_signed_activation(graph, levels)) {
        Tensor zero = converted(*graph.constant(operation.inputs[input]), ElementType::UInt8);
        std::ranges::for_each(zero.values<std::uint8_t>(), [](std::uint8_t& byte) { byte ^= 128; });
        operation.inputs[input] = editor.constant(operation, "zero", zero);
        operation.attributes = operation.is("QuantizeLinear")
                                   ? operation.attributes.without({"output_dtype"})
                                   : operation.attributes;
      }
    };
    shift_zero(zero_inputs(operation)[0], operation.input(0));
    shift_zero(zero_inputs(operation)[1], operation.outputs[0]);
    graph.operations.add(std::move(operation));
  }
  for (const OperandIndex operand : graph.names.indices()) {
    graph.facts[operand].type =
        is_signed_activation(graph, operand) ? ElementType::UInt8 : graph.facts[operand].type;
  }
}

std::optional<Quantisation> levels_of(const Graph& graph, const Operation* linear) {
  return linear != nullptr ? fixed_quantisation(Call(*linear, graph.facts)) : std::nullopt;
}

/// Quantising commutes with picking, and undoes dequantising with the same numbers.
void pick_bytes(Graph& graph) {
  Editor editor(graph);
  Table<OperandIndex, bool> is_made(graph.names.size());
  for (Operation operation : editor.old()) {
    const Operation* const quantiser =
        only_picks(operation) ? editor.sole_reader(operation.outputs[0]) : nullptr;
    const auto wanted = quantiser != nullptr && quantiser->is("QuantizeLinear")
                            ? levels_of(graph, quantiser)
                            : std::nullopt;
    const auto source_of = [&](OperandIndex input) {
      return editor.maker(input, "DequantizeLinear");
    };
    const std::span<OperandIndex> data =
        std::span(operation.inputs).first(wanted ? data_inputs(operation) : 0);
    if (wanted && std::ranges::all_of(data, source_of)) {
      for (OperandIndex& input : data) {
        if (levels_of(graph, source_of(input)) == wanted) {
          input = source_of(input)->inputs[0];
          continue;
        }
        Operation own = *quantiser;
        own.inputs[0] = input;
        input = own.outputs[0] = editor.operand(*quantiser, "part");
        own.name = graph.names[input];
        infer_outputs(own, graph.facts);
        graph.operations.add(std::move(own));
      }
      operation.outputs = quantiser->outputs;
    }
    if (operation.outputs.empty() || !is_made[operation.outputs[0]]) {
      std::ranges::for_each(operation.outputs, [&](auto output) { is_made[output] = true; });
      graph.operations.add(std::move(operation));
    }
  }
}

/// Gives each operation on its way to a quantiser dequantisers of its own, which come just before
/// it. One kernel can then take them all.
void dequantise_late(Graph& graph) {
  Editor editor(graph);
  const auto ends_in_bytes = [&](const Operation* operation) {
    for (int step = 0; step < 3 && operation != nullptr; ++step) {
      if (operation->is("QuantizeLinear")) {
        return true;
      }
      operation =
          operation->outputs.size() == 1 ? editor.sole_reader(operation->outputs[0]) : nullptr;
    }
    return false;
  };
  const auto is_late = [&](OperationIndex reader) {
    return !editor.old()[reader].is_break && ends_in_bytes(&editor.old()[reader]);
  };
  const auto is_only_late = [&](OperandIndex floats) {
    return !editor.links().is_output[floats] &&
           std::ranges::all_of(editor.links().consumers[floats], is_late);
  };
  Table<OperandIndex, bool> is_made(graph.names.size());
  for (const OperationIndex index : editor.old().indices()) {
    Operation operation = editor.old()[index];
    if (operation.is("DequantizeLinear") && levels_of(graph, &operation) &&
        is_only_late(operation.outputs[0])) {
      continue;
    }
    for (OperandIndex& input : operation.inputs) {
      const Operation* const source = editor.maker(input, "DequantizeLinear");
      if (levels_of(graph, source) && is_late(index)) {
        graph.operations.add(*source);
        if (is_made[input]) {
          input = editor.last().outputs[0] = editor.operand(*source, "again", graph.facts[input]);
          editor.last().name = graph.names[input];
        }
        is_made[source->outputs[0]] = true;
      }
    }
    std::ranges::for_each(operation.outputs, [&](auto output) { is_made[output] = true; });
    graph.operations.add(std::move(operation));
  }
}

}  // namespace

void keep_integers(Graph& graph) {
  const auto quantises = [](const Operation& operation) { return operation.is("QuantizeLinear"); };
  if (std::ranges::none_of(graph.operations, quantises)) {
    return;
  }
  if (can_be_unsigned(graph)) {
    make_unsigned(graph);
  }
  pick_bytes(graph);
  prune(graph);
  dequantise_late(graph);
}

}  // namespace stagewise
