#include "graph/partition/foreign.hpp"

#include <algorithm>
#include <set>

#include "graph/base/dependencies.hpp"
#include "graph/base/error.hpp"
#include "graph/passes/passes.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise {
namespace {

/// The `Fallback` that asks the backends. It sees one graph's operations, in topological order.
class ForeignInference {
 public:
  explicit ForeignInference(const Backends& backends) : backends_(backends) {}

  bool operator()(Graph& graph, Operation& operation) {
    for (const OperandIndex output : operation.outputs) {
      graph.facts[output] = {};
    }
    Operation asked = with_opaque_producers(graph, operation);
    std::vector<Fact> facts;
    for (std::size_t next = 0; next < backends_.size() && facts.empty(); ++next) {
      facts = backends_[next]->infer(graph, asked);
    }
    if (facts.empty()) {
      return false;
    }
    for (std::size_t position = 0; position < facts.size(); ++position) {
      const OperandIndex output = operation.outputs[position];
      graph.facts[output] = facts[position];
      if (facts[position].type == ElementType::Undefined) {
        opaque_[output] = producers_.size();
      } else if (facts[position].shape) {
        check_limits(facts[position].type, *facts[position].shape);
      }
    }
    for (const std::size_t parent : opaque_parents(operation)) {
      ancestry_.needs.emplace_back(ancestry_.count, parent);
    }
    ++ancestry_.count;
    producers_.push_back(std::exchange(operation, std::move(asked)));
    return true;
  }

 private:
  /// The places in `producers_` of those that make the opaque values which the operation reads.
  std::vector<std::size_t> opaque_parents(const Operation& operation) const {
    std::vector<std::size_t> parents;
    for (const OperandIndex read : operation.reads()) {
      if (const auto entry = opaque_.find(read); entry != opaque_.end()) {
        parents.push_back(entry->second);
      }
    }
    return parents;
  }

  /// The operation itself unless it reads an opaque value. A producer of several readers is in the
  /// group of each.
  Operation with_opaque_producers(const Graph& graph, const Operation& operation) const {
    if (opaque_parents(operation).empty()) {
      return operation;
    }
    auto members = mapped(ancestry_.order_for(opaque_parents(operation), nullptr),
                          [&](std::size_t place) { return producers_[place]; });
    members.push_back(operation);
    Operation group{.name = operation.name,
                    .domain = std::string(group_domain),
                    .type = operation.type,
                    .opset = operation.opset,
                    .outputs = operation.outputs,
                    .refusal = operation.label() + ": it reads a value of a type that we lack"};
    std::set<OperandIndex> known;
    for (const Operation& member : members) {
      std::ranges::copy_if(member.reads(), std::back_inserter(group.captures),
                           [&](OperandIndex read) { return known.insert(read).second; });
      known.insert(member.outputs.begin(), member.outputs.end());
    }
    Graph body = extract(graph, std::move(members), group.captures, group.outputs);
    for (Fact& fact : body.facts) {
      fact.value = {};  // The constants are captured like any other value.
    }
    group.attributes.set("nodes", std::make_shared<const Graph>(std::move(body)));
    return group;
  }

  const Backends& backends_;
  /// The operations that a backend has taken, as they were before they became groups.
  std::vector<Operation> producers_;
  /// Among those, through opaque values. They come in order, so it has no cycle to name.
  Dependencies ancestry_;
  /// The values whose types we lack, each with the place of its producer.
  std::map<OperandIndex, std::size_t> opaque_;
};

}  // namespace

void simplify_with(Graph& graph, const Backends& backends) {
  ForeignInference inference(backends);
  simplify(graph, std::ref(inference));
  if (std::ranges::all_of(backends, [](auto& one) { return one->traits().prefers_float32; })) {
    widen_halves(graph);
  }
}

}  // namespace stagewise
