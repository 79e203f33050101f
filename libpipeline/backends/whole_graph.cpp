#include "libpipeline/backends/whole_graph.hpp"

#include <algorithm>

namespace stagewise {
namespace {

/// Those inside bodies too.
void add_layers(const Graph& graph, NodeInfo& node, std::vector<RemovedOperation>& removed) {
  for (const Operation& operation : graph.operations) {
    node.names.push_back(operation.name);
    node.types.push_back(operation.type);
    for (const auto& [attribute, body] : operation.bodies()) {
      removed.insert(removed.end(), body->removed.begin(), body->removed.end());
      add_layers(*body, node, removed);
    }
  }
}

class OneNode : public BufferProgram {
 public:
  OneNode(const Graph& graph, const std::string& implementation,
          std::shared_ptr<const Program> inner)
      : info_{.inputs = graph.names_of(graph.inputs),
              .outputs = graph.names_of(graph.outputs),
              .weight_bytes = weight_bytes_of(graph)},
        inner_(std::move(inner)) {
    NodeInfo node{.implementation = implementation, .inputs = info_.inputs};
    add_layers(graph, node, info_.removed);
    for (const OperandIndex output : graph.outputs) {
      node.outputs.push_back({graph.names[output], graph.facts[output].type});
    }
    info_.nodes = {std::move(node)};
  }

  std::vector<Value> run_into(const std::vector<Value>& inputs,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override {
    const auto start = std::chrono::steady_clock::now();
    std::vector<Value> outputs = inner_->run_into(inputs, destinations, context);
    if (NodeLog* const log = context.log()) {
      const auto tensor_in = [](const Value& output) { return std::get<Tensor>(output); };
      log->record_one(0, std::chrono::steady_clock::now() - start, mapped(outputs, tensor_in));
    }
    return outputs;
  }

  ProgramInfo describe() const override { return info_; }

 private:
  ProgramInfo info_;
  std::shared_ptr<const Program> inner_;
};

}  // namespace

Graph graph_of_one(const Graph& graph, const Operation& operation) {
  std::vector<OperandIndex> inputs;
  for (const OperandIndex input : operation.reads()) {
    if (graph.constant(input) == nullptr && std::ranges::count(inputs, input) == 0) {
      inputs.push_back(input);
    }
  }
  std::vector<OperandIndex> outputs = operation.outputs;
  std::erase_if(outputs, [&](OperandIndex output) { return graph.names[output].empty(); });
  return extract(graph, std::vector{operation}, inputs, outputs);
}

bool has_containers(const Graph& graph, const Operation& operation) {
  const auto is_container = [&](OperandIndex operand) {
    return graph.facts[operand].is_container();
  };
  return std::ranges::any_of(operation.reads(), is_container) ||
         std::ranges::any_of(operation.outputs, is_container);
}

std::shared_ptr<const Program> as_one_node(const Graph& graph, const std::string& implementation,
                                           std::shared_ptr<const Program> program) {
  return std::make_shared<OneNode>(graph, implementation, std::move(program));
}

}  // namespace stagewise
