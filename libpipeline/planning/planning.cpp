#include "libpipeline/planning/planning.hpp"

#include <algorithm>

#include "graph/passes/passes.hpp"
#include "graph/plan/cut.hpp"
#include "libpipeline/planning/choice.hpp"
#include "libpipeline/planning/measured_row.hpp"

namespace stagewise {
namespace {

Graph simplified_part(const std::filesystem::path& model, const Cutting& cutting) {
  Graph graph = read_part(model, cutting).graph;
  simplify(graph);
  return graph;
}

SavedPlan plan_of(const std::filesystem::path& model, const Cutting& cutting, const Graph& graph,
                  const std::vector<Part>& parts, const Backends& backends) {
  SavedPlan plan;
  plan.model_name = model.filename();
  plan.model_hash = hash_of_model(model);
  plan.inputs = cutting.inputs;
  plan.outputs = cutting.outputs;
  for (const Part& part : parts) {
    plan.stages.push_back({assigned_stage(graph, part)});
  }
  if (parts.empty()) {
    plan.stages.emplace_back().backend = backends.back()->name();
  }
  return plan;
}

SavedPlan plan_from(const std::filesystem::path& model, const Cutting& cutting,
                    const Backends& backends, const Measurements& measured, const Target& target) {
  const Graph graph = simplified_part(model, cutting);
  Placement placement = place(graph, backends);
  Row row = make_row(graph, placement, cutting.cuts.cuts);
  if (row.units.empty()) {
    fail("its outputs need no operation, so there is nothing to plan");
  }
  const MeasuredRow costs = measured_row(graph, row, backends, measured);
  const Choice choice =
      target.cluster ? choose_for_cluster(costs, *target.cluster, target.goal, cutting.cuts.stages)
                     : choose_for_machine(costs, target.machine, cutting.cuts.stages);

  std::vector<std::size_t> chosen(row.units.size());
  for (std::size_t index = 0; index < choice.stages.size(); ++index) {
    const HostedStage& stage = choice.stages[index];
    for (std::size_t unit = stage.first; unit < stage.end; ++unit) {
      chosen[unit] = index;
      row.units[unit].cost = costs.units[unit].seconds[stage.backend];
    }
  }
  for (const OperationIndex operation : graph.operations.indices()) {
    placement[operation] = backends[choice.stages[chosen[row.unit_of[operation]]].backend].get();
  }
  // Break operations and forced cuts divide a chosen stage further, on the same hosts.
  const std::vector<Part> parts = divide(graph, placement, row, chosen);
  SavedPlan plan = plan_of(model, cutting, graph, parts, backends);
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const std::size_t index = chosen[row.unit_of[parts[part].operations.front()]];
    plan.stages[part].memory_bytes = static_cast<std::int64_t>(choice.memory[index]);
    for (const std::size_t host : choice.stages[index].hosts) {
      plan.stages[part].hosts.push_back(target.cluster->names[host]);
    }
  }
  plan.prediction = choice.prediction;
  if (parts.size() > choice.stages.size()) {
    plan.prediction->notes.emplace_back(
        "Break operations and forced cuts add stages, which share their neighbours' hosts.");
  }
  return plan;
}

}  // namespace

SavedPlan estimated_plan(const std::filesystem::path& model, const Cutting& cutting,
                         const Backends& backends) {
  return with_context(naming(model), [&] {
    const Graph graph = simplified_part(model, cutting);
    return plan_of(model, cutting, graph, cut(graph, backends, cutting.cuts), backends);
  });
}

SavedPlan measured_plan(const std::filesystem::path& model, const Cutting& cutting,
                        const Backends& backends, const Measurements& measured,
                        const Target& target) {
  return with_context(naming(model),
                      [&] { return plan_from(model, cutting, backends, measured, target); });
}

}  // namespace stagewise
