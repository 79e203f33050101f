#pragma once

#include "actors/cluster/cluster_options.hpp"
#include "actors/cluster/worker_links.hpp"
#include "actors/runtime/coordinator.hpp"

namespace stagewise::cluster {

/// Keeps each version of the programs deployed on the hosts that there are. It chooses the hosts,
/// has them compile their stages, and serves their weights. All calls are on the coordinator's
/// strand.
class Deployer {
 public:
  /// A deployment that requests may start on; or why there is none; or neither, while one may come.
  struct Offer {
    std::shared_ptr<const Deployment> deployment;
    std::optional<std::string> failure;
  };

  /// What failures so far have taught the coordinator.
  struct Precautions {
    bool operator==(const Precautions&) const = default;

    /// These hosts get stages only if those have no other place.
    std::set<HostIndex> avoided;
    /// Stages that fall back on this machine run in a child process.
    bool isolates = false;
  };

  /// The state of one version's deployment.
  struct Rollout {
    bool is_hopeless() const { return obstacle && Clock::now() >= hopeless_at; }

    Version version;
    Programs programs;
    /// Whether it has been asked for. Until then it is only known.
    bool has_begun = false;
    std::shared_ptr<const Deployment> current;
    /// The one that is being prepared, and the hosts that have not yet answered.
    std::shared_ptr<const Deployment> next;
    std::set<HostIndex> awaited;
    std::map<HostIndex, std::string> refusals;
    /// Why its stages have no place, and from when on that is an error.
    std::optional<std::string> obstacle;
    Clock::time_point hopeless_at;
    /// How many preparations a loss has ended since it was last ready.
    std::size_t broken_off = 0;
  };

  /// All must outlive it.
  Deployer(const ClusterOptions& options, WorkerLinks& links, Coordinator& coordinator);

  void add(const Version& version, Programs programs);
  void remove(std::uint32_t version) { rollouts_.erase(version); }
  /// For a plan that has never been deployed: throws as the placer's function does.
  void check_requested_hosts(std::uint32_t version) const;
  /// Begins to deploy the version, unless that has begun.
  Offer offer(std::uint32_t version);
  /// Has the hosts release the deployments that no request or version needs.
  void tidy();

  /// That host has come, or is leaving or gone.
  void review(HostIndex host);
  /// Moves stages if they would now be placed otherwise.
  void place_all();
  /// The host is gone for good, and its index may go to another.
  void forget(HostIndex host);
  /// Moves stages if the precautions have changed.
  void take(Precautions precautions);
  /// The child process cannot be used, for that reason.
  void give_up_isolating(const std::string& reason);
  /// No deployment counts until its hosts have confirmed it again. So hosts that have died together
  /// cost a request one try.
  void restart();

  void receive(HostIndex host, Ready ready);
  void serve(HostIndex host, const Want& want);

  Placer placer(std::uint32_t version, const Hosts& hosts) const;
  /// Whether a deployment that is ready or being prepared has stages there.
  bool is_offering(HostIndex host) const;
  /// Whether all the version's stages would have a place if those hosts were gone.
  bool can_do_without(std::uint32_t version, const std::set<HostIndex>& hosts) const;
  /// Likewise for all versions.
  bool can_spare(const std::set<HostIndex>& hosts) const;
  /// Why some version's stages have no place now; absent if all have one.
  std::optional<std::string> obstacle() const;
  /// The latest version of the plan that workers know by that number; or null.
  const Rollout* latest(std::uint32_t plan_number) const;
  /// Where its stages were last deployed; null if nowhere yet.
  const Assignment* assignment_of(const Topology* topology) const;
  std::int64_t bytes_sent(HostIndex host) const { return bytes_sent_[host]; }

 private:
  struct PlanRecord {
    std::uint32_t number = 0;
    std::optional<Assignment> latest;
  };

  /// The hosts, of which those are not usable that have refused or are `left_out`.
  Hosts hosts_for(const Rollout& rollout, const std::set<HostIndex>& left_out) const;
  /// Throws if a stage has no place.
  Assignment assign(const Rollout& rollout, const std::set<HostIndex>& left_out) const;
  void place(Rollout& rollout);
  /// False while the child is not up. It is started if need be.
  bool has_child();
  void obstruct(Rollout& rollout, const std::string& reason);
  void prepare(Rollout& rollout, Assignment assignment, bool falls_back);
  void install_here(const Deployment& deployment, Programs programs);

  const ClusterOptions& options_;
  WorkerLinks& links_;
  Coordinator& coordinator_;
  /// By the version's number.
  std::map<std::uint32_t, Rollout> rollouts_;
  std::map<const Topology*, PlanRecord> plans_;
  /// All that the hosts have not been told to release, with their programs.
  std::vector<std::pair<std::shared_ptr<const Deployment>, Programs>> deployments_;
  std::map<BlobKey, Blob> blobs_;
  std::uint32_t last_deployment_ = 0;
  Precautions precautions_;
  bool can_isolate_ = true;
  Table<HostIndex, std::int64_t> bytes_sent_;
  TaskQueue compiler_{1};
};

}  // namespace stagewise::cluster
