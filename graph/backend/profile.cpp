#include "graph/backend/profile.hpp"

#include <algorithm>
#include <set>

#include "graph/tensor/tensor.hpp"

namespace stagewise {

NodeInfo NodeInfo::of(const Graph& graph, const std::vector<OperationIndex>& group,
                      std::string_view implementation) {
  NodeInfo node{.implementation = std::string(implementation)};
  std::set<OperandIndex> known;
  for (const OperationIndex index : group) {
    const Operation& operation = graph.operations[index];
    node.names.push_back(operation.name);
    node.types.push_back(operation.type);
    for (const OperandIndex input : operation.reads()) {
      if (graph.constant(input) == nullptr && known.insert(input).second) {
        node.inputs.push_back(graph.names[input]);
      }
    }
    known.insert(operation.outputs.begin(), operation.outputs.end());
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
  std::int64_t bytes = 0;
  for (const Fact& fact : graph.facts) {
    bytes += fact.value ? std::ssize(fact.value.bytes()) : 0;
  }
  return bytes;
}

TensorNote TensorNote::of(const Tensor& tensor) {
  TensorNote note{tensor.type(), tensor.shape(), storage_of(tensor).layout,
                  std::ssize(tensor.bytes())};
  if (const std::vector<Tensor>* const items = tensor.items()) {
    note.shape = {std::ssize(*items)};
    for (const Tensor& item : *items) {
      note.bytes += std::ssize(item.bytes());
    }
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
