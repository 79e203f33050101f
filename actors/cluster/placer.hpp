#pragma once

#include "actors/wire/assignment.hpp"
#include "actors/wire/portable_program.hpp"
#include "graph/hosts/cluster.hpp"

/// Choosing the machines for a plan's stages, for the deployer.
namespace stagewise::cluster {

/// The address or name in the pipeline's list that a worker comes from. Modules may name either.
struct ListEntry {
  std::size_t number = 0;
  std::string name;
};

struct HostProfile {
  /// Empty for an index that no worker has now.
  std::string name;
  /// Whether it has ever answered, so that the rest is filled in.
  bool is_known = false;
  /// Whether it may be given stages now.
  bool is_usable = false;
  /// With one speed, relative to the core that the backends' estimates are for.
  Host figures;
  std::set<std::string> modules;
  std::set<std::string> backends;
  /// Absent for the coordinator, and for a worker that has been retired.
  std::optional<ListEntry> entry = {};
};
using Hosts = Table<HostIndex, HostProfile>;

/// After the loss of a worker: how many are left for the stages that it could run.
struct Reserve {
  /// Some stage has two at most.
  bool is_low = false;
  /// Some stage has just one, of three or more.
  bool is_last = false;
};

/// Chooses the hosts of one version's stages.
class Placer {
 public:
  /// The topology and the hosts must outlive it.
  Placer(const Topology& topology, const Programs& programs, const Hosts& hosts);

  /// Throws for a stage that is meant for a host that is not listed, or that could not run it.
  void check_requested_hosts() const;

  /// For the highest rate if all known hosts were usable. What fits nowhere has no hosts.
  Assignment ideal() const;

  /// `ideal` without the hosts that are not usable. Only the stages that are left without a host
  /// move. Functions that keep order stay where they were `before` if they can, since they are
  /// likely to have state that nothing can rebuild. Throws if a stage has nowhere to go.
  Assignment mended(Assignment ideal, const Assignment* before, bool may_fall_back) const;

  /// The groups that are on the coordinator's machine only because no worker could take them.
  std::set<std::size_t> fallen_back(const Assignment& assignment) const;
  Reserve reserve_after(HostIndex lost) const;

 private:
  using Stages = std::vector<SubgraphIndex>;

  /// The hosts that one of a module's `workers` stands for; none if they have been removed.
  std::vector<HostIndex> hosts_called(const std::string& name) const;
  void require_listed(SubgraphIndex stage) const;
  std::vector<HostIndex> requested_for(SubgraphIndex stage) const;
  bool can_run(HostIndex host, SubgraphIndex stage) const;
  std::vector<HostIndex> candidates_for(SubgraphIndex stage) const;
  double seconds_of(SubgraphIndex stage) const;
  double weights_on(HostIndex host, const Assignment& assignment) const;
  MeasuredRow row_of(const Stages& stages) const;
  void spread(const Stages& stages, const std::vector<HostIndex>& candidates,
              Assignment& assignment) const;
  void pin_unreplicable(Assignment& assignment) const;
  /// The usable worker that would be done soonest with these stages added; absent if none can.
  HostIndex least_loaded(const Stages& stages, const Assignment& assignment) const;
  void rehouse(const Stages& stages, bool may_fall_back, Assignment& assignment) const;
  Stages members(const Assignment& assignment, std::size_t group) const;
  /// Drops the groups without stages, and fills in the periods.
  Assignment finished(const Assignment& assignment) const;

  const Topology& topology_;
  const Plan& plan_;
  const Hosts& hosts_;
  Table<SubgraphIndex, Needs> needs_;
};

/// Makes hosts equal in memory where each has ample for that many bytes of weights. Otherwise
/// noise would decide their order, and with it which weights each must be sent.
void level_memory(std::vector<Host>& hosts, double weight_bytes);

}  // namespace stagewise::cluster
