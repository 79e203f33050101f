#pragma once

#include <stagewise/pipeline.hpp>

#include "actors/cluster/cluster.hpp"
#include "graph/partition/planner.hpp"

/// Between a pipeline's options and its workers.
namespace stagewise {

/// Each throws for what no pipeline could use.
cluster::Address address_of_worker(const std::string& text, const Options& options);
std::vector<cluster::Address> addresses_in(const Options& options);
std::optional<cluster::Keys> keys_in(const Options& options);
void check_failover(const Failover& failover);

/// Checks the options, but does not connect yet. Null if they name no workers.
std::unique_ptr<cluster::Cluster> open_cluster(const Options& options, const std::string& title);

HostInfo describe_host(const cluster::HostState& host);

/// The threads of all workers, where one that has not answered counts as the mean.
int threads_of(const cluster::HostStates& hosts);

/// The cuts that suit the workers, as far as `asked` leaves them open. The graph is simplified.
CutOptions cut_for(const cluster::Cluster& workers, const Graph& graph, const Backends& backends,
                   const Tuning& tuning, CutOptions asked);

}  // namespace stagewise
