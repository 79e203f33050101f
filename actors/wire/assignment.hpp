#pragma once

#include <set>

#include "actors/request/request.hpp"

/// Which machines run which stages.
namespace stagewise::cluster {

/// The coordinator's machine, and then the workers. The index of one that is gone is used again.
using HostIndex = Index<struct HostKind>;
inline constexpr HostIndex coordinator_host(0);
inline constexpr std::string_view coordinator_name = "local";

struct Assignment {
  /// Stages that a request passes on one host, of which there may be several to choose from.
  struct Group {
    bool operator==(const Group&) const = default;

    std::vector<HostIndex> hosts;
    /// For each, the seconds between requests that it is expected to manage.
    std::vector<double> periods;
    /// The items of a fan-out take turns among the hosts, since they come from elsewhere anyway.
    bool spreads_items = false;
  };

  bool operator==(const Assignment&) const = default;

  const Group& group_at(SubgraphIndex stage) const { return groups[group_of[stage.position()]]; }
  bool is_at(SubgraphIndex stage, HostIndex host) const;
  std::set<HostIndex> all_hosts() const;

  std::vector<Group> groups;
  /// By stage.
  std::vector<std::uint32_t> group_of;
};

/// A version of the programs on certain hosts. With workers, this is the version that stages hold
/// and that a request names, for the length of an attempt.
struct Deployment : Version {
  static const Deployment& of(const Request& request) {
    return static_cast<const Deployment&>(*request.version);
  }

  /// Where a delivery goes. Results, which have no stage, go to the coordinator.
  HostIndex host_of(const Delivery& delivery) const;

  Assignment assignment;
  /// The host that has this copy.
  HostIndex self = coordinator_host;
  /// It runs stages in the coordinator's process that were meant for workers.
  bool falls_back = false;
};

}  // namespace stagewise::cluster
