#include "graph/partition/row.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/ir/names.hpp"
#include "graph/ops/registry.hpp"
#include "graph/partition/phases.hpp"
#include "graph/partition/typical_shapes.hpp"

namespace stagewise {
namespace {

/// The named tensors that operations compute. An input is at a boundary already.
std::vector<OperandIndex> find_cuts(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<OperandIndex> operands;
  for (const std::string& name : names) {
    const OperandIndex operand = with_context(
        [&] { return fmt::format("cannot cut at {}: among what the outputs need, ", quote(name)); },
        [&] { return find_operand(graph, name); });
    if (graph.constant(operand) != nullptr) {
      fail("cannot cut at {}: it is a constant", quote(name));
    }
    if (std::ranges::count(graph.inputs, operand) == 0) {
      operands.push_back(operand);
    }
  }
  return operands;
}

/// The groups of all backends, in an order in which they can run.
std::vector<FusionGroup> ordered_groups(const Graph& graph, const Placement& placement,
                                        const Facts& typical,
                                        const std::vector<OperandIndex>& cuts) {
  std::vector<FusionGroup> groups;
  const std::set<const Backend*> backends(placement.begin(), placement.end());
  for (const Backend* const backend : backends) {
    std::ranges::move(groups_on(*backend, graph, placement, typical, cuts),
                      std::back_inserter(groups));
  }
  std::ranges::sort(groups, {}, [](const FusionGroup& group) { return group.operations.back(); });
  if (backends.size() > 1) {
    gather_by_backend(graph, placement, groups);
  }
  return groups;
}

/// A unit for each group. An operation that reads only a tensor's shape joins that tensor's
/// producer, so that no tensor crosses a cut just to be measured.
Row row_of_groups(const Graph& graph, const Links& links, const Placement& placement,
                  const std::vector<FusionGroup>& groups) {
  Row row{.unit_of = Table<OperationIndex, std::size_t>(graph.operations.size())};
  for (const FusionGroup& group : groups) {
    const Operation& first = graph.operations[group.operations.front()];
    const Operator* const rules = find_operator(first);
    const bool measures =
        rules != nullptr && rules->data_use == DataUse::ShapeOnly && group.operations.size() == 1 &&
        links.producer[first.inputs[0]] &&
        !graph.operations[links.producer[first.inputs[0]]].is_break &&
        placement[links.producer[first.inputs[0]]] == placement[group.operations.front()];
    const std::size_t unit =
        measures ? row.unit_of[links.producer[first.inputs[0]]] : row.units.size();
    row.units.resize(std::max(row.units.size(), unit + 1));
    row.units[unit].cost += group.estimated_seconds;
    for (const OperationIndex operation : group.operations) {
      row.unit_of[operation] = unit;
    }
  }
  return row;
}

}  // namespace

std::vector<FusionGroup> groups_on(const Backend& backend, const Graph& graph,
                                   const Placement& placement, const Facts& typical,
                                   const std::vector<OperandIndex>& cuts) {
  if (cuts.empty() && std::ranges::count(placement, &backend) == std::ssize(placement)) {
    return backend.fusion_groups(graph, typical);
  }
  Graph own{graph.names, graph.facts, {}, graph.inputs, graph.outputs};
  own.outputs.insert(own.outputs.end(), cuts.begin(), cuts.end());
  Table<OperationIndex, OperationIndex> originals;
  for (const OperationIndex index : graph.operations.indices()) {
    const Operation& operation = graph.operations[index];
    if (placement[index] == &backend) {
      own.operations.add(operation);
      originals.add(index);
    } else {
      std::ranges::copy(operation.reads(), std::back_inserter(own.outputs));
      std::ranges::copy(operation.outputs, std::back_inserter(own.inputs));
    }
  }
  std::vector<FusionGroup> groups = backend.fusion_groups(own, typical);
  for (FusionGroup& group : groups) {
    for (OperationIndex& operation : group.operations) {
      operation = originals[operation];
    }
  }
  return groups;
}

ByteCounts bytes_of(const Facts& facts) {
  ByteCounts bytes;
  for (const Fact& fact : facts) {
    bytes.add(static_cast<double>(element_count(*fact.shape) * size_of(fact.type)));
  }
  return bytes;
}

std::vector<double> crossing_bytes(const Links& links, const Row& row, const ByteCounts& bytes) {
  std::vector<double> alive(row.units.size());
  for (const OperandIndex operand : bytes.indices()) {
    if (const OperationIndex producer = links.producer[operand]) {
      std::size_t last_use = row.unit_of[producer];
      for (const OperationIndex consumer : links.consumers[operand]) {
        last_use = std::max(last_use, row.unit_of[consumer]);
      }
      alive[row.unit_of[producer]] += bytes[operand];
      alive[last_use] -= bytes[operand];
    }
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  return alive;
}

Row make_row(const Graph& graph, const Placement& placement, const std::vector<std::string>& cuts) {
  const std::vector<OperandIndex> boundaries = find_cuts(graph, cuts);
  const Facts typical = typical_facts(graph);
  const Links links(graph);
  Row row =
      row_of_groups(graph, links, placement, ordered_groups(graph, placement, typical, boundaries));
  const std::vector<double> crossing = crossing_bytes(links, row, bytes_of(typical));
  for (std::size_t unit = 0; unit < crossing.size(); ++unit) {
    row.units[unit].bytes_after = crossing[unit];
  }
  for (const OperandIndex operand : boundaries) {
    row.units[row.unit_of[links.producer[operand]]].must_cut_after = true;
  }
  return row;
}

}  // namespace stagewise
