#include "graph/plan/cut.hpp"

#include <algorithm>
#include <set>

#include "graph/names.hpp"
#include "graph/ops/registry.hpp"
#include "graph/plan/balance.hpp"
#include "graph/plan/typical_shapes.hpp"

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

/// The groups of the operations that are placed on `backend`. It is shown those alone, and sees the
/// forced cuts and what other backends read as outputs, so that it fuses nothing across them.
std::vector<FusionGroup> groups_on(const Backend& backend, const Graph& graph,
                                   const Placement& placement, const Facts& typical,
                                   const std::vector<OperandIndex>& cuts) {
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

/// The groups of all backends, in an order in which they can run.
std::vector<FusionGroup> ordered_groups(const Graph& graph, const Placement& placement,
                                        const Facts& typical,
                                        const std::vector<OperandIndex>& cuts) {
  std::vector<FusionGroup> groups;
  for (const Backend* const backend : std::set(placement.begin(), placement.end())) {
    std::ranges::move(groups_on(*backend, graph, placement, typical, cuts),
                      std::back_inserter(groups));
  }
  std::ranges::sort(groups, {}, [](const FusionGroup& group) { return group.operations.back(); });
  return groups;
}

struct Row {
  std::vector<Unit> units;
  Table<OperationIndex, std::size_t> unit_of;
};

/// A unit for each group. An operation that reads only a tensor's shape joins that tensor's
/// producer, so that no tensor crosses a cut just to be measured.
Row make_row(const Graph& graph, const Links& links, const Placement& placement,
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

/// Adds cuts to `part_of` where the backend changes, and around each operation that stands alone.
void add_needed_cuts(const Graph& graph, const Placement& placement, const Row& row,
                     bool keeps_breaks, std::vector<std::size_t>& part_of) {
  std::vector<const Backend*> backends(row.units.size());
  std::vector<bool> is_alone(row.units.size());
  for (const OperationIndex operation : graph.operations.indices()) {
    const std::size_t unit = row.unit_of[operation];
    backends[unit] = placement[operation];
    const Operation& placed = graph.operations[operation];
    is_alone[unit] =
        is_alone[unit] || backends[unit]->isolates(placed) || (placed.is_break && !keeps_breaks);
  }
  const std::vector<std::size_t> balanced = part_of;
  for (std::size_t unit = 1; unit < row.units.size(); ++unit) {
    const bool is_cut = balanced[unit - 1] != balanced[unit] ||
                        backends[unit - 1] != backends[unit] || is_alone[unit - 1] ||
                        is_alone[unit];
    part_of[unit] = part_of[unit - 1] + (is_cut ? 1 : 0);
  }
}

void count_crossing_bytes(const Links& links, const Facts& typical, Row& row) {
  std::vector<double> change(row.units.size());
  for (const OperandIndex operand : typical.indices()) {
    if (const OperationIndex producer = links.producer[operand]) {
      std::size_t last_use = row.unit_of[producer];
      for (const OperationIndex consumer : links.consumers[operand]) {
        last_use = std::max(last_use, row.unit_of[consumer]);
      }
      const Fact& fact = typical[operand];
      const auto bytes = static_cast<double>(element_count(*fact.shape) * size_of(fact.type));
      change[row.unit_of[producer]] += bytes;
      change[last_use] -= bytes;
    }
  }
  double alive = 0;
  for (std::size_t unit = 0; unit < row.units.size(); ++unit) {
    alive += change[unit];
    row.units[unit].bytes_after = alive;
  }
}

}  // namespace

std::vector<Part> cut(const Graph& graph, const Placement& placement, const CutOptions& options) {
  const std::vector<OperandIndex> cuts = find_cuts(graph, options.cuts);
  const Facts typical = typical_facts(graph);
  const Links links(graph);
  Row row = make_row(graph, links, placement, ordered_groups(graph, placement, typical, cuts));
  count_crossing_bytes(links, typical, row);
  for (const OperandIndex operand : cuts) {
    row.units[row.unit_of[links.producer[operand]]].must_cut_after = true;
  }

  // On one machine a cut gives no speed by itself, so the planner's own choice is to make none.
  std::vector<std::size_t> part_of = balance(row.units, options.stages);
  add_needed_cuts(graph, placement, row, options.keeps_breaks, part_of);
  std::vector<Part> parts(part_of.empty() ? 0 : part_of.back() + 1);
  for (std::size_t unit = 0; unit < part_of.size(); ++unit) {
    parts[part_of[unit]].estimated_seconds += row.units[unit].cost;
  }
  for (const OperationIndex operation : graph.operations.indices()) {
    Part& part = parts[part_of[row.unit_of[operation]]];
    part.backend = placement[operation]->name();
    part.operations.push_back(operation);
  }
  return parts;
}

}  // namespace stagewise
