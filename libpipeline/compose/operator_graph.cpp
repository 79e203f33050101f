#include <stagewise/backend.hpp>

#include "graph/base/error.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/onnx/writer.hpp"
#include "graph/ops/inference.hpp"
#include "libpipeline/compose/definition.hpp"
#include "libpipeline/core/options.hpp"

namespace stagewise {

Model to_model(const OperatorGraph& written) {
  Graph graph;
  std::map<std::string, OperandIndex> operands;
  const auto define = [&](const std::string& name, Fact fact) {
    const OperandIndex operand = graph.add_operand(name, std::move(fact));
    if (!name.empty() && !operands.emplace(name, operand).second) {
      fail("tensor {} has two producers", quote(name));
    }
    return operand;
  };
  const auto find = [&](const std::string& name) {
    if (!operands.contains(name)) {
      fail("tensor {} is undefined: no input, weight or earlier node produces it", quote(name));
    }
    return operands.at(name);
  };

  for (const TensorInfo& input : written.inputs) {
    check_declared(input, "input");
    graph.inputs.push_back(define(input.name, {input.type, input.shape}));
  }
  for (const auto& [name, value] : written.weights) {
    if (!value) {
      fail("weight {} is no tensor", quote(name));
    }
    define(name, Fact::of(value.clone()));
  }
  for (const Node& node : written.nodes) {
    Operation operation{.name = fmt::format("{}_{}", node.type, graph.operations.size()),
                        .type = node.type,
                        .opset = written.opset};
    for (const auto& [name, value] : node.attributes) {
      operation.attributes.set(
          name, std::visit([](auto held) { return Attribute(std::move(held)); }, value));
    }
    operation.inputs = mapped(node.inputs, [&](const std::string& name) {
      return name.empty() ? OperandIndex() : find(name);
    });
    operation.outputs = mapped(node.outputs, [&](const auto& name) { return define(name, {}); });
    graph.operations.add(std::move(operation));
  }
  for (const std::string& name : written.outputs) {
    std::erase(graph.outputs, find(name));
    graph.outputs.push_back(find(name));
  }
  return {std::move(graph)};
}

std::string to_onnx(const OperatorGraph& graph) {
  Graph typed = to_model(graph).graph;
  for (const Operation& operation : typed.operations) {
    infer_outputs(operation, typed.facts);
  }
  return encode_model(typed);
}

}  // namespace stagewise
