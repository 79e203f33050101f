// A report's graph as an ONNX file for viewers. Its operators are kernels, so nothing can run it.

#include "graph/base/text.hpp"
#include "graph/onnx/writer.hpp"
#include "libpipeline/report/forms.hpp"

namespace stagewise {
namespace {

Operation operation_of(const Report::Node& node, std::size_t order) {
  Operation operation{
      .domain = std::string(runtime_domain), .type = node.implementation, .opset = 1};
  Attributes& attributes = operation.attributes;
  attributes.set("original_names", mapped(node.original_names, legible));
  attributes.set("original_types", mapped(node.original_types, legible));
  attributes.set("output_layouts", mapped(node.outputs, &Report::Value::layout));
  attributes.set("output_precisions", mapped<std::string>(node.outputs, precision_of));
  attributes.set("stage", static_cast<std::int64_t>(node.stage));
  attributes.set("order", static_cast<std::int64_t>(order));
  attributes.set("calls", static_cast<std::int64_t>(node.calls));
  if (const std::optional<double> time = microseconds_of(node)) {
    attributes.set("time_us", static_cast<float>(*time));
  }
  if (!node.within.empty()) {
    attributes.set("within", legible(node.within));
  }
  return operation;
}

}  // namespace

std::string report_as_onnx(const Report& report) {
  Graph graph;
  UniqueNames tensor_names;
  const auto add_operand = [&](const Report::Value& value) {
    return graph.add_operand(tensor_names.take(legible(value.name)), {value.type, value.shape});
  };
  std::map<std::string, OperandIndex> inputs;
  for (const Report::Edge& edge : report.edges) {
    if (!edge.from && !inputs.contains(edge.value.name)) {
      graph.inputs.push_back(inputs[edge.value.name] = add_operand(edge.value));
    }
  }
  for (const Report::Node& node : report.nodes) {
    Operation operation = operation_of(node, graph.operations.size());
    operation.name = legible(node.name);
    operation.outputs = mapped(node.outputs, add_operand);
    graph.operations.add(std::move(operation));
  }
  for (const Report::Edge& edge : report.edges) {
    const OperandIndex operand =
        edge.from ? graph.operations[OperationIndex(*edge.from)].outputs.at(edge.output)
                  : inputs[edge.value.name];
    (edge.to ? graph.operations[OperationIndex(*edge.to)].inputs : graph.outputs)
        .push_back(operand);
  }
  return encode_model(graph, {.annotates = true, .renames_twins = true});
}

}  // namespace stagewise
