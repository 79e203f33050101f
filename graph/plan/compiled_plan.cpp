#include "graph/plan/compiled_plan.hpp"

#include <algorithm>

#include "graph/error.hpp"

namespace stagewise {

CompiledPlan compile(Partition partition, const Backends& backends, const Tuning& tuning) {
  CompiledPlan compiled{.plan = std::move(partition.plan)};
  for (const SubgraphIndex index : partition.graphs.indices()) {
    std::vector<PortUse> uses;
    for (const OutputPort& output : compiled.plan.subgraphs[index].outputs) {
      uses.push_back(output.is_result ? PortUse::Result : PortUse::Internal);
    }
    const Backend& backend =
        **std::ranges::find(backends, compiled.plan.subgraphs[index].backend, &Backend::name);
    compiled.programs.add(with_context(
        [&] { return stage_context(index); },
        [&] { return backend.compile(std::move(partition.graphs[index]), uses, tuning); }));
  }
  return compiled;
}

std::string stage_context(SubgraphIndex subgraph) {
  return fmt::format("stage {}, ", subgraph.position());
}

}  // namespace stagewise
