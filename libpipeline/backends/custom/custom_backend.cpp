#include "libpipeline/backends/custom/custom_backend.hpp"

#include <algorithm>

#include "graph/ops/registry.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/backends/function/function_program.hpp"
#include "libpipeline/backends/whole_graph.hpp"

namespace stagewise {
namespace {

OperatorGraph to_operator_graph(const Graph& graph) {
  OperatorGraph written{.outputs = graph.names_of(graph.outputs)};
  for (const OperandIndex input : graph.inputs) {
    written.inputs.push_back(
        {graph.names[input], graph.facts[input].type, graph.facts[input].shape});
  }
  for (const OperandIndex operand : graph.names.indices()) {
    if (const Tensor* const value = graph.constant(operand)) {
      written.weights[graph.names[operand]] = *value;
    }
  }
  for (const Operation& operation : graph.operations) {
    if (!written.nodes.empty() && operation.opset != written.opset) {
      fail("{} is of another opset than its neighbours", operation.label());
    }
    written.nodes.push_back(to_node(graph, operation));
    written.opset = operation.opset;
  }
  return written;
}

/// So that a fault of the backend's is an error here, and no wrong result further on.
void require_outputs(const Tensors& returned, const std::map<std::string, Fact>& expected) {
  for (const auto& [name, fact] : expected) {
    const auto found = returned.find(name);
    if (found == returned.end() || !found->second) {
      fail("the backend gave no output {}", quote(name));
    }
    const Tensor& value = found->second;
    if (value.type() != fact.type || (fact.shape && !compatible(value.shape(), *fact.shape))) {
      fail("the backend gave {} for {}, which is {}", describe(value.type(), value.shape()),
           quote(name), describe(fact.type, fact.shape));
    }
  }
}

class Custom : public Backend {
 public:
  Custom(std::string name, CustomBackend backend)
      : name_(std::move(name)), user_(std::move(backend)) {
    if (!user_.decline || !user_.compile) {
      fail("it must have both `decline` and `compile`");
    }
  }

  std::string name() const override { return name_; }
  std::string start() const override { return user_.description; }
  Traits traits() const override { return {.crossing_seconds = stage_seconds}; }

  std::optional<std::string> decline(const Graph& graph,
                                     const Operation& operation) const override {
    if (find_operator(operation) == nullptr || !operation.domain.empty()) {
      return describe_missing_operator(operation);
    }
    const Graph alone = graph_of_one(graph, operation);
    if (std::ranges::count(alone.facts, ElementType::String, &Fact::type) > 0) {
      return operation.type + " on strings";
    }
    if (has_containers(graph, operation) ||
        to_node(graph, operation).attributes.size() < operation.attributes.all().size()) {
      return operation.type + " with bodies, sequences or optionals";
    }
    return user_.decline(to_operator_graph(alone));
  }

  std::vector<FusionGroup> fusion_groups(const Graph& graph, const Facts& typical) const override {
    return make_cpu_backend()->fusion_groups(graph, typical);
  }

  std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& uses,
                                         const Tuning& tuning) const override {
    std::map<std::string, Fact> expected;
    std::vector<FunctionOutput> outputs;
    for (const OperandIndex output : graph.outputs) {
      expected[graph.names[output]] = graph.facts[output];
      outputs.push_back({graph.names[output], uses[outputs.size()]});
    }
    const auto checked = [expected, run = user_.compile(to_operator_graph(graph),
                                                        tuning.precision)](const Tensors& inputs) {
      Tensors returned = run(inputs);
      require_outputs(returned, expected);
      return returned;
    };
    return as_one_node(graph, name_,
                       make_function_program(checked, graph.names_of(graph.inputs), outputs));
  }

 private:
  std::string name_;
  CustomBackend user_;
};

}  // namespace

Node to_node(const Graph& graph, const Operation& operation) {
  Node node{.type = operation.type, .outputs = graph.names_of(operation.outputs)};
  node.inputs =
      mapped(operation.inputs, [&](OperandIndex input) { return input ? graph.names[input] : ""; });
  for (const auto& entry : operation.attributes.all()) {
    const auto keep = [&]<typename Kind>(const Kind& value) {
      if constexpr (std::is_constructible_v<Node::Attribute, std::in_place_type_t<Kind>, Kind>) {
        node.attributes.emplace(entry.first, value);
      }
    };
    std::visit(keep, entry.second);
  }
  return node;
}

std::shared_ptr<const Backend> make_custom_backend(std::string name, CustomBackend backend) {
  return std::make_shared<Custom>(std::move(name), std::move(backend));
}

}  // namespace stagewise
