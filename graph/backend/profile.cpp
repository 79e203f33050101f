#include "graph/backend/profile.hpp"

#include <algorithm>

#include "graph/tensor/tensor.hpp"

namespace stagewise {

NodeInfo NodeInfo::of(const Graph& graph, const std::vector<OperationIndex>& group,
                      std::string_view implementation) {
  NodeInfo node{.implementation = std::string(implementation)};
  node.inputs = graph.names_of(graph.inputs_of(group));
  for (const OperationIndex index : group) {
    node.names.push_back(graph.operations[index].name);
    node.types.push_back(graph.operations[index].type);
  }
  for (const OperandIndex output : graph.operations[group.back()].outputs) {
    node.outputs.push_back({graph.names[output], graph.facts[output].type});
  }
  return node;
}

void ProgramInfo::append(ProgramInfo inner) {
  std::ranges::move(inner.nodes, std::back_inserter(nodes));
  std::ranges::move(inner.removed, std::back_inserter(removed));
  weight_bytes += inner.weight_bytes;
}

std::int64_t weight_bytes_of(const Graph& graph) {
  return sum_of<std::int64_t>(graph.facts, [&](const Fact& fact) {
    return fact.value ? std::ssize(fact.value.bytes()) : 0;
  });
}

TensorNote TensorNote::of(const Tensor& tensor) {
  TensorNote note{tensor.type(), tensor.shape(), storage_of(tensor).layout,
                  std::ssize(tensor.bytes())};
  if (const std::vector<Tensor>* const items = tensor.items()) {
    note.shape = {std::ssize(*items)};
    note.bytes = sum_of<std::int64_t>(*items, [](auto& item) { return std::ssize(item.bytes()); });
  }
  return note;
}

void NodeLog::record(std::size_t first, std::span<const std::chrono::nanoseconds> times,
                     const std::shared_ptr<const std::vector<NodeWork>>& work,
                     std::int64_t scratch_bytes) {
  const std::lock_guard lock(mutex_);
  totals_.scratch_bytes = std::max(totals_.scratch_bytes, scratch_bytes);
  for (std::size_t node = 0; node < work->size(); ++node) {
    const NodeWork& done = (*work)[node];
    Tally& tally = totals_.nodes.at(first + node);
    ++tally.calls;
    tally.time += times[node];
    tally.flops += done.flops;
    tally.bytes.resize(done.outputs.size());
    for (std::size_t output = 0; output < done.outputs.size(); ++output) {
      tally.bytes[output] += done.outputs[output].bytes;
    }
    if (tally.last.get() != &done) {
      tally.last = {work, &done};
    }
  }
}

void NodeLog::record_one(std::size_t node, std::chrono::nanoseconds time,
                         const std::vector<Tensor>& outputs) {
  const NodeWork work{.outputs = mapped(outputs, TensorNote::of)};
  record(node, {&time, 1}, std::make_shared<std::vector<NodeWork>>(1, work));
}

NodeLog::Totals NodeLog::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

NodeLog::Totals NodeLog::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(totals_, {std::vector<Tally>(totals_.nodes.size())});
}

void NodeLog::add(const Totals& more) {
  const std::lock_guard lock(mutex_);
  if (more.nodes.size() != totals_.nodes.size()) {
    return;
  }
  totals_.scratch_bytes = std::max(totals_.scratch_bytes, more.scratch_bytes);
  for (std::size_t node = 0; node < more.nodes.size(); ++node) {
    const Tally& other = more.nodes[node];
    Tally& tally = totals_.nodes[node];
    tally.calls += other.calls;
    tally.time += other.time;
    tally.flops += other.flops;
    tally.bytes.resize(std::max(tally.bytes.size(), other.bytes.size()));
    for (std::size_t output = 0; output < other.bytes.size(); ++output) {
      tally.bytes[output] += other.bytes[output];
    }
    tally.last = other.last ? other.last : tally.last;
  }
}

}  // namespace stagewise
