#include "libpipeline/backends/cpu/break_program.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"
#include "graph/ops/registry.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/segments.hpp"

namespace stagewise::cpu {

using Clock = std::chrono::steady_clock;

namespace {

std::vector<Tensor> run_body(const Program& body, std::vector<Tensor> tensors,
                             std::span<const Tensor> destinations, const RunContext& context) {
  if (context.is_stopped()) {
    fail("the run was stopped");
  }
  const std::vector<Value> outputs = body.run_into(
      {std::make_move_iterator(tensors.begin()), std::make_move_iterator(tensors.end())},
      destinations, context);
  tensors =
      mapped(outputs, [&](const Value& output) { return to_row_major(std::get<Tensor>(output)); });
  return tensors;
}

/// Gives a body's tensors the names that they have outside it, or else ones under `path`.
void move_into(ProgramInfo& body, const std::string& path,
               const std::vector<std::string>& captured) {
  std::map<std::string, std::string> outer;
  for (std::size_t capture = 0; capture < captured.size(); ++capture) {
    outer[body.inputs[body.inputs.size() - captured.size() + capture]] = captured[capture];
  }
  const auto rename = [&](std::string& name) {
    name = outer.contains(name) ? outer[name] : path + '/' + name;
  };
  std::ranges::for_each(body.outputs, rename);
  for (NodeInfo& node : body.nodes) {
    node.within = node.within.empty() ? path : path + '/' + node.within;
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename, &NodeInfo::Output::name);
  }
}

class BreakProgram : public BufferProgram {
 public:
  BreakProgram(Graph graph, Compilation& compilation)
      : graph_(std::move(graph)),
        operation_(graph_.operations[OperationIndex(0)]),
        checks_shapes_(!find_operator(operation_)->facts) {
    for (const auto& entry : operation_.bodies()) {
      const Graph& body = *entry.second;
      const std::vector uses(body.outputs.size(), PortUse::Internal);
      bodies_[entry.first] =
          within(operation_, [&] { return compile_graph(body, uses, compilation); });
    }
    node_ = compilation.nodes++;
  }

  std::vector<Value> run_into(const std::vector<Value>& inputs,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override {
    NodeLog* const log = context.log();
    const auto now = [log] { return log != nullptr ? Clock::now() : Clock::time_point(); };
    Clock::time_point start = now();
    Facts facts = graph_.facts;
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      facts[graph_.inputs[port]] = Fact::of(to_row_major(std::get<Tensor>(inputs[port])));
    }
    if (checks_shapes_) {
      infer_outputs(operation_, facts);
    }
    evaluate_outputs(operation_, facts, [&](std::string_view body, std::vector<Tensor> tensors) {
      const Clock::time_point entered = now();
      tensors = run_body(*bodies_.find(body)->second, std::move(tensors), for_branch(destinations),
                         context);
      start += now() - entered;  // The body's nodes have that time.
      return tensors;
    });
    if (log != nullptr) {
      const auto value_of = [&](OperandIndex output) { return facts[output].value; };
      log->record_one(node_, Clock::now() - start, mapped(operation_.outputs, value_of));
    }
    return mapped<Value>(graph_.outputs,
                         [&](OperandIndex output) { return std::move(facts[output].value); });
  }

  bool is_predictable() const override { return bodies_.empty(); }

  ProgramInfo describe() const override {
    ProgramInfo info{.weight_bytes = weight_bytes_of(graph_)};
    NodeInfo own = NodeInfo::of(graph_, {OperationIndex(0)}, bodies_.empty() ? "plain" : "control");
    for (const auto& [attribute, program] : bodies_) {
      ProgramInfo body = program->describe();
      move_into(body, operation_.name + '/' + attribute, graph_.names_of(operation_.captures));
      own.inputs.insert(own.inputs.end(), body.outputs.begin(), body.outputs.end());
      const std::vector<RemovedOperation>& removed = operation_.body(attribute).removed;
      body.removed.insert(body.removed.end(), removed.begin(), removed.end());
      info.append(std::move(body));
    }
    info.nodes.push_back(std::move(own));
    return info;
  }

 private:
  /// A branch's outputs are the operation's, but those of a loop's body are read by its next trip.
  std::vector<Tensor> for_branch(std::span<const Tensor> destinations) const {
    std::vector<Tensor> own;
    if (operation_.is("If") && !destinations.empty()) {
      for (const OperandIndex output : operation_.outputs) {
        const std::size_t port = std::ranges::find(graph_.outputs, output) - graph_.outputs.begin();
        own.push_back(port < destinations.size() ? destinations[port] : Tensor());
      }
    }
    return own;
  }

  Graph graph_;
  const Operation& operation_;
  bool checks_shapes_;
  /// In the order of `Operation::bodies`, which is that of their nodes.
  std::map<std::string, std::shared_ptr<const Program>, std::less<>> bodies_;
  std::size_t node_ = 0;
};

}  // namespace

std::shared_ptr<const Program> compile_break(Graph graph, Compilation& compilation) {
  return std::make_shared<BreakProgram>(std::move(graph), compilation);
}

}  // namespace stagewise::cpu
