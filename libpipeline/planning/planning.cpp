#include "libpipeline/planning/planning.hpp"

#include <algorithm>

#include "graph/partition/cut.hpp"
#include "libpipeline/compile/measured_row.hpp"
#include "libpipeline/planning/choice.hpp"

namespace stagewise {
namespace {

Graph simplified_part(const std::filesystem::path& model, const Cutting& cutting,
                      const Backends& backends) {
  Graph graph = read_part(model, cutting).graph;
  simplify_with(graph, backends);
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

/// For each unit and each backend, whether the unit may move there. Otherwise it stays where it is,
/// as it did while that backend was measured.
using Freedom = std::vector<std::vector<bool>>;

Freedom freedom_of(const Graph& graph, const Row& row, const Placed& placed,
                   const Backends& backends, const Preferences& preferences) {
  Freedom freedom(row.units.size(), std::vector<bool>(backends.size(), true));
  for (std::size_t backend = 0; backend < backends.size(); ++backend) {
    const bool is_listed = preferences.order.empty() ||
                           std::ranges::count(preferences.order, backends[backend]->name()) > 0;
    for (const OperationIndex operation : graph.operations.indices()) {
      if (!is_listed || placed.is_pinned[operation] ||
          refusal(*backends[backend], graph, graph.operations[operation])) {
        freedom[row.unit_of[operation]][backend] = false;
      }
    }
  }
  return freedom;
}

/// A host can lead with a backend only if it also has those of the units that stay.
Cluster able_hosts(Cluster cluster, const Freedom& freedom, const Placement& placement,
                   const Row& row, const Backends& backends) {
  for (Host& host : cluster.hosts) {
    const std::vector<double> own = host.speeds;
    for (const OperationIndex operation : placement.indices()) {
      const auto needed =
          std::ranges::find(backends, placement[operation], &Backends::value_type::get);
      for (std::size_t lead = 0; lead < own.size() && own[needed - backends.begin()] == 0; ++lead) {
        host.speeds[lead] = freedom[row.unit_of[operation]][lead] ? host.speeds[lead] : 0;
      }
    }
  }
  return cluster;
}

SavedPlan plan_from(const std::filesystem::path& model, const Cutting& cutting,
                    const Backends& backends, const Measurements& measured, const Target& target) {
  const Graph graph = simplified_part(model, cutting, backends);
  Placed placed = place(graph, backends, cutting.cuts.preferences);
  Placement& placement = placed.placement;
  Row row = make_row(graph, placement, cutting.cuts.cuts);
  if (row.units.empty()) {
    fail("its outputs need no operation, so there is nothing to plan");
  }
  const MeasuredRow costs = measured_row(graph, row, backends, measured);
  const Freedom freedom = freedom_of(graph, row, placed, backends, cutting.cuts.preferences);
  const Choice choice =
      target.cluster ? choose_for_cluster(
                           costs, able_hosts(*target.cluster, freedom, placement, row, backends),
                           target.goal, cutting.cuts.stages)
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
    const std::size_t unit = row.unit_of[operation];
    if (const std::size_t backend = choice.stages[chosen[unit]].backend; freedom[unit][backend]) {
      placement[operation] = backends[backend].get();
    }
  }
  // Break operations and forced cuts divide a chosen stage further, on the same hosts.
  const std::vector<Part> parts = divide(graph, placement, row, chosen);
  SavedPlan plan = plan_of(model, cutting, graph, parts, backends);
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const std::size_t index = chosen[row.unit_of[parts[part].operations.front()]];
    plan.stages[part].memory_bytes = static_cast<std::int64_t>(choice.memory[index]);
    plan.stages[part].hosts = mapped(choice.stages[index].hosts,
                                     [&](std::size_t host) { return target.cluster->names[host]; });
  }
  plan.prediction = choice.prediction;
  if (parts.size() > choice.stages.size()) {
    plan.prediction->notes.emplace_back(
        "Break operations, forced cuts and changes of backend add stages, which share their "
        "neighbours' hosts.");
  }
  return plan;
}

}  // namespace

SavedPlan estimated_plan(const std::filesystem::path& model, const Cutting& cutting,
                         const Backends& backends) {
  return with_context(naming(model), [&] {
    const Graph graph = simplified_part(model, cutting, backends);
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
