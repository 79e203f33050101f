#include "actors/wire/assignment.hpp"

#include <algorithm>
#include <numeric>

namespace stagewise::cluster {

bool Assignment::is_at(SubgraphIndex stage, HostIndex host) const {
  return std::ranges::count(group_at(stage).hosts, host) > 0;
}

std::set<HostIndex> Assignment::all_hosts() const {
  std::set<HostIndex> all;
  for (const Group& group : groups) {
    all.insert(group.hosts.begin(), group.hosts.end());
  }
  return all;
}

HostIndex Assignment::host_of(SubgraphIndex stage, const Ticket& ticket, const Request& job) const {
  if (!stage) {
    return coordinator_host;
  }
  const Group& group = group_at(stage);
  std::size_t replica = job.itinerary.replicas[group_of[stage.position()]];
  if (group.spreads_items && job.deployment->plan().subgraphs[stage].role == Role::Compute) {
    replica = std::accumulate(ticket.item.begin(), ticket.item.end(), replica);
  }
  return group.hosts[replica % group.hosts.size()];
}

}  // namespace stagewise::cluster
