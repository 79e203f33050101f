#pragma once

#include <set>

#include "graph/partition/planner.hpp"

/// The step from a plan to its programs.
namespace stagewise {

using Programs = Table<SubgraphIndex, std::shared_ptr<const Program>>;

/// A plan with a program for each subgraph: all that an executor needs.
struct CompiledPlan {
  Plan plan;
  Programs programs;
};

/// For outputs of a plan that is part of a larger one: the backends that read each. The caller
/// counts as one without a name.
using ResultReaders = std::map<std::string, std::set<std::string>>;

/// Schedules the stage as its backend needs, and returns what to compile its outputs for.
std::vector<PortUse> fit_to_backend(Plan& plan, SubgraphIndex stage, const Backend& backend,
                                    const ResultReaders& readers = {});

/// `stage 2, `: what goes before an error from that subgraph.
std::string stage_context(SubgraphIndex subgraph);

}  // namespace stagewise
