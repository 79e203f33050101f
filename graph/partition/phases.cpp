#include "graph/partition/phases.hpp"

#include <algorithm>
#include <list>
#include <set>

namespace stagewise {
namespace {

/// For each group, those that it reads from.
using Needs = std::vector<std::set<std::size_t>>;

/// Groups of one backend that run one after another.
struct Phase {
  const Backend* backend;
  std::set<std::size_t> groups;
};
using Phases = std::list<Phase>;

Needs needs_of(const Graph& graph, const std::vector<FusionGroup>& groups) {
  const Links links(graph);
  Table<OperationIndex, std::size_t> group_of(graph.operations.size());
  Needs needs(groups.size());
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (const OperationIndex operation : groups[group].operations) {
      group_of[operation] = group;
      for (const OperandIndex input : graph.operations[operation].reads()) {
        if (const OperationIndex maker = links.producer[input]; maker && group_of[maker] != group) {
          needs[group].insert(group_of[maker]);
        }
      }
    }
  }
  return needs;
}

/// Each group joins the first phase of its backend that follows all that it needs.
Phases earliest_phases(const Needs& needs, const std::vector<const Backend*>& backends) {
  std::vector<Phase> phases;
  std::map<const Backend*, std::set<std::size_t>> places;
  std::vector<std::size_t> phase_of;
  for (std::size_t group = 0; group < needs.size(); ++group) {
    std::size_t earliest = 0;
    for (const std::size_t needed : needs[group]) {
      earliest = std::max(earliest, phase_of[needed]);
    }
    std::set<std::size_t>& own = places[backends[group]];
    if (own.lower_bound(earliest) == own.end()) {
      own.insert(phases.size());
      phases.push_back({backends[group]});
    }
    phase_of.push_back(*own.lower_bound(earliest));
    phases[phase_of.back()].groups.insert(group);
  }
  return {phases.begin(), phases.end()};
}

/// Joins a phase to the next of its backend, and moves what needs it behind that. False if that one
/// needs any of those.
bool postpone(Phases& phases, Phases::iterator early, const Needs& needs) {
  const auto reads = [&](const Phase& reader, const Phase& maker) {
    return std::ranges::any_of(reader.groups, [&](std::size_t group) {
      return std::ranges::any_of(needs[group],
                                 [&](std::size_t one) { return maker.groups.contains(one); });
    });
  };
  std::vector<Phases::iterator> dependent;
  for (auto next = std::next(early); next != phases.end(); ++next) {
    const bool is_indirect =
        std::ranges::any_of(dependent, [&](Phases::iterator one) { return reads(*next, *one); });
    if (next->backend != early->backend) {
      if (is_indirect || reads(*next, *early)) {
        dependent.push_back(next);
      }
      continue;
    }
    if (is_indirect) {
      return false;
    }
    next->groups.merge(early->groups);
    const auto behind = std::next(next);
    for (const Phases::iterator one : dependent) {
      phases.splice(behind, phases, one);
    }
    return true;
  }
  return false;
}

}  // namespace

void gather_by_backend(const Graph& graph, const Placement& placement,
                       std::vector<FusionGroup>& groups) {
  const auto backends =
      mapped(groups, [&](const FusionGroup& group) { return placement[group.operations[0]]; });
  const Needs needs = needs_of(graph, groups);
  Phases phases = earliest_phases(needs, backends);
  for (std::size_t before = 0; std::exchange(before, phases.size()) != phases.size();) {
    for (auto phase = phases.begin(); phase != phases.end();) {
      phase = postpone(phases, phase, needs) ? phases.erase(phase) : std::next(phase);
    }
  }
  std::vector<FusionGroup> ordered;
  for (const Phase& phase : phases) {
    for (const std::size_t group : phase.groups) {
      ordered.push_back(std::move(groups[group]));
    }
  }
  groups = std::move(ordered);
}

}  // namespace stagewise
