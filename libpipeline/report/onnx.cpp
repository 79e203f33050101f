// A report's graph as an ONNX file for viewers. Its operators are kernels, so nothing can run it.

#include "graph/base/text.hpp"
#include "graph/onnx/writer.hpp"
#include "libpipeline/report/forms.hpp"

namespace stagewise {
namespace {

std::vector<std::string> all_legible(std::vector<std::string> names) {
  for (std::string& name : names) {
    name = legible(name);
  }
  return names;
}

Operation operation_of(const Report::Node& node, std::size_t order) {
  Operation operation{
      .domain = std::string(runtime_domain), .type = node.implementation, .opset = 1};
  Attributes& attributes = operation.attributes;
  std::vector<std::string> layouts;
  std::vector<std::string> precisions;
  for (const Report::Value& output : node.outputs) {
    layouts.push_back(output.layout);
    precisions.push_back(precision_of(output));
  }
  attributes.set("original_names", all_legible(node.original_names));
  attributes.set("original_types", all_legible(node.original_types));
  attributes.set("output_layouts", layouts);
  attributes.set("output_precisions", precisions);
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
    for (const Report::Value& output : node.outputs) {
      operation.outputs.push_back(add_operand(output));
    }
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
