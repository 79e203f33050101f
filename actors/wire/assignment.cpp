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

HostIndex Deployment::host_of(const Delivery& delivery) const {
  const SubgraphIndex stage = delivery.to;
  if (!stage) {
    return coordinator_host;
  }
  const Ticket& ticket = delivery.ticket;
  const Assignment::Group& group = assignment.group_at(stage);
  std::size_t replica = ticket.request->replicas[assignment.group_of[stage.position()]];
  if (group.spreads_items && topology->plan.subgraphs[stage].role == Role::Compute) {
    replica = std::accumulate(ticket.item.begin(), ticket.item.end(), replica);
  }
  return group.hosts[replica % group.hosts.size()];
}

}  // namespace stagewise::cluster
