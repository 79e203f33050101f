#include "graph/partition/compiled_plan.hpp"

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

PortUse use_of(const Plan& plan, const Subgraph& subgraph, const OutputPort& output,
               bool has_device, const ResultReaders& results) {
  std::set<std::string> readers;
  if (output.is_result) {
    readers = results.contains(output.name) ? results.at(output.name) : std::set<std::string>{""};
  }
  for (const Port& port : output.consumers) {
    readers.insert(plan.subgraphs[port.subgraph].backend);
  }
  // A batch is parted on the host.
  if (has_device && readers == std::set{subgraph.backend} && subgraph.scheduling.batch.size == 1) {
    return PortUse::Resident;
  }
  return output.is_result ? PortUse::Result : PortUse::Internal;
}

}  // namespace

std::vector<PortUse> fit_to_backend(Plan& plan, SubgraphIndex stage, const Backend& backend,
                                    const ResultReaders& readers) {
  Subgraph& subgraph = plan.subgraphs[stage];
  const std::size_t device_runs = backend.traits().device_runs;
  if (Scheduling& scheduling = subgraph.scheduling; device_runs > 0) {
    scheduling.execution = Execution::Blocking;
    scheduling.concurrency = scheduling.concurrency > 0 ? scheduling.concurrency : device_runs;
  }
  return mapped(subgraph.outputs, [&](const OutputPort& output) {
    return use_of(plan, subgraph, output, device_runs > 0, readers);
  });
}

std::string stage_context(SubgraphIndex subgraph) {
  return fmt::format("stage {}, ", subgraph.position());
}

}  // namespace stagewise
