#include "graph/partition/cut.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"

namespace stagewise {
namespace {

/// Adds cuts to `part_of` where they are forced, where the backend changes, and around each
/// operation that stands alone.
void add_needed_cuts(const Graph& graph, const Placement& placement, const Row& row,
                     bool keeps_breaks, std::vector<std::size_t>& part_of) {
  std::vector<const Backend*> backends(row.units.size());
  std::vector<bool> is_alone(row.units.size());
  for (const OperationIndex operation : graph.operations.indices()) {
    const std::size_t unit = row.unit_of[operation];
    backends[unit] = placement[operation];
    const Operation& placed = graph.operations[operation];
    is_alone[unit] =
        is_alone[unit] || backends[unit]->claims(placed) || (placed.is_break && !keeps_breaks);
  }
  const std::vector<std::size_t> balanced =
      std::exchange(part_of, std::vector<std::size_t>(part_of.size()));
  for (std::size_t unit = 1; unit < row.units.size(); ++unit) {
    const bool is_cut =
        balanced[unit - 1] != balanced[unit] || row.units[unit - 1].must_cut_after ||
        backends[unit - 1] != backends[unit] || is_alone[unit - 1] || is_alone[unit];
    part_of[unit] = part_of[unit - 1] + (is_cut ? 1 : 0);
  }
}

/// An operation that no stage names, or names too early, goes where its last input is made.
Table<OperationIndex, std::size_t> stages_of(const Graph& graph,
                                             const std::vector<AssignedStage>& stages) {
  std::unordered_map<std::string, std::size_t> named;
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    for (const std::string& tensor : stages[stage].tensors) {
      named[tensor] = stage;
    }
  }
  Table<OperandIndex, std::size_t> made_in(graph.names.size());
  Table<OperationIndex, std::size_t> stage_of;
  for (const Operation& operation : graph.operations) {
    const auto found = named.find(key_of(graph, operation));
    std::size_t stage = found != named.end() ? found->second : 0;
    for (const OperandIndex input : operation.reads()) {
      stage = std::max(stage, made_in[input]);
    }
    for (const OperandIndex output : operation.outputs) {
      made_in[output] = stage;
    }
    stage_of.add(stage);
  }
  return stage_of;
}

/// Each operation is a unit, and those of a stage share its time.
std::vector<Part> follow(const Graph& graph, const Backends& backends, Placed& placed,
                         const CutOptions& options) {
  const auto stage_of = stages_of(graph, options.assigned);
  std::vector<std::vector<OperationIndex>> members(options.assigned.size());
  for (const OperationIndex operation : graph.operations.indices()) {
    members[stage_of[operation]].push_back(operation);
  }
  Row row{.unit_of = Table<OperationIndex, std::size_t>(graph.operations.size())};
  std::vector<std::size_t> part_of;
  for (std::size_t stage = 0; stage < members.size(); ++stage) {
    const AssignedStage& assigned = options.assigned[stage];
    const Backend* const backend = backend_called(backends, assigned.backend).get();
    for (const OperationIndex operation : members[stage]) {
      if (!placed.is_pinned[operation] && !refusal(*backend, graph, graph.operations[operation])) {
        placed.placement[operation] = backend;
        placed.reasons[operation] = "planned";
      }
      row.unit_of[operation] = row.units.size();
      row.units.push_back({assigned.seconds / static_cast<double>(members[stage].size())});
      part_of.push_back(stage);
    }
  }
  return divide(graph, placed.placement, row, std::move(part_of), options.keeps_breaks);
}

}  // namespace

std::string key_of(const Graph& graph, const Operation& operation) {
  for (const OperandIndex output : operation.outputs) {
    if (!graph.names[output].empty()) {
      return legible(graph.names[output]);
    }
  }
  return "";
}

AssignedStage assigned_stage(const Graph& graph, const Part& part) {
  AssignedStage stage{part.backend, {}, part.estimated_seconds};
  stage.tensors = mapped(part.operations, [&](OperationIndex operation) {
    return key_of(graph, graph.operations[operation]);
  });
  return stage;
}

std::vector<Part> divide(const Graph& graph, const Placement& placement, const Row& row,
                         std::vector<std::size_t> part_of, bool keeps_breaks) {
  add_needed_cuts(graph, placement, row, keeps_breaks, part_of);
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

std::vector<Part> cut(const Graph& graph, const Backends& backends, const CutOptions& options) {
  Placed placed = place(graph, backends, options.preferences);
  std::vector<Part> parts;
  if (options.assigned.empty()) {
    const Row row = make_row(graph, placed.placement, options.cuts);
    // On one machine a cut gives no speed by itself, so the planner's own choice is to make none.
    parts = divide(graph, placed.placement, row, balance(row.units, options.stages),
                   options.keeps_breaks);
  } else {
    parts = follow(graph, backends, placed, options);
  }
  for (Part& part : parts) {
    part.reasons = mapped(part.operations, [&](OperationIndex operation) {
      return std::move(placed.reasons[operation]);
    });
  }
  return parts;
}

}  // namespace stagewise
