#pragma once

#include "graph/plan/planner.hpp"

namespace stagewise {

using Programs = Table<SubgraphIndex, std::shared_ptr<const Program>>;

/// A plan with a program for each subgraph: all that an executor needs.
struct CompiledPlan {
  Plan plan;
  Programs programs;
};

CompiledPlan compile(Partition partition, const Backends& backends, const Tuning& tuning = {});

/// `stage 2, `: what goes before an error from that subgraph.
std::string stage_context(SubgraphIndex subgraph);

}  // namespace stagewise
