#pragma once

#include <stagewise/pipeline.hpp>

#include "actors/cluster/fleet.hpp"
#include "graph/partition/planner.hpp"

/// Between a pipeline's options and its fleet.
namespace stagewise {

/// Checks the options and connects. Null if they name no workers.
std::unique_ptr<cluster::Fleet> open_fleet(const Options& options);

/// With the stages that each has of that plan.
std::vector<HostInfo> describe_hosts(const cluster::Fleet& fleet, const Plan& plan);

/// The threads of all workers, where one that has not answered counts as the mean.
int threads_of(const cluster::Fleet& fleet);

/// The cuts that suit the workers, as far as `asked` leaves them open. The graph is simplified.
CutOptions cut_for(const cluster::Fleet& fleet, const Graph& graph, const Backends& backends,
                   const Tuning& tuning, CutOptions asked);

}  // namespace stagewise
