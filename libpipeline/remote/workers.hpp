#pragma once

#include <stagewise/pipeline.hpp>

#include "actors/cluster/cluster.hpp"
#include "graph/partition/planner.hpp"

/// Between a pipeline's options and its workers.
namespace stagewise {

/// Checks the options, but does not connect yet. Null if they name no workers.
std::unique_ptr<cluster::Cluster> open_cluster(const Options& options);

/// With the stages that each has of that topology.
std::vector<HostInfo> describe_hosts(const cluster::Cluster& workers, const Topology& topology);

/// The threads of all workers, where one that has not answered counts as the mean.
int threads_of(const cluster::Cluster& workers);

/// The cuts that suit the workers, as far as `asked` leaves them open. The graph is simplified.
CutOptions cut_for(const cluster::Cluster& workers, const Graph& graph, const Backends& backends,
                   const Tuning& tuning, CutOptions asked);

}  // namespace stagewise
