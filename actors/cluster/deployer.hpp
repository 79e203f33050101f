#pragma once

#include "actors/cluster/cluster_options.hpp"
#include "actors/cluster/replay_log.hpp"
#include "actors/cluster/worker_links.hpp"
#include "actors/threads/thread_pool.hpp"

namespace stagewise::cluster {

/// Keeps each deployment that is in use set up on the hosts that there are. It chooses them, has
/// them compile their stages, and serves their weights. All calls are on the site's actor.
class Deployer {
 public:
  /// A setup that requests may start on; or why there is none; or neither, while one may come.
  struct Offer {
    std::shared_ptr<const Deployment> setup;
    std::optional<std::string> failure;
  };

  /// What failures so far have taught the coordinator.
  struct Precautions {
    bool operator==(const Precautions&) const = default;

    /// They get stages only if those have no other place.
    std::set<HostIndex> avoided;
    /// Stages that fall back on this machine run in a child process.
    bool isolates = false;
  };

  /// All must outlive it.
  Deployer(const ClusterOptions& options, WorkerLinks& links, Site::Post post);

  /// Begins to set it up, if it is new.
  Offer offer(const std::shared_ptr<const Topology>& deployment);
  /// Keeps it set up though no request is open on it, in place of the last one of its plan.
  void keep(const std::shared_ptr<const Topology>& deployment);
  /// Frees the other deployments unless `is_needed`, and the setups that nothing pins.
  void tidy(const std::function<bool(const Topology&)>& is_needed);

  /// That host has come, or is leaving or gone.
  void review(HostIndex host);
  /// Moves stages if the precautions have changed.
  void take(Precautions precautions);
  /// The child process cannot be used, for that reason.
  void give_up_isolating(const std::string& reason);
  /// No setup counts until its hosts have confirmed it again. So hosts that have died together
  /// cost a request one try.
  void restart();

  void receive(HostIndex host, Ready ready);
  void serve(HostIndex host, const Want& want);

  /// Whether a setup that is ready or being prepared has stages there.
  bool is_offering(HostIndex host) const;
  /// Whether all its stages would have a place if those hosts were gone.
  bool can_do_without(const Topology& deployment, const std::set<HostIndex>& hosts) const;
  /// The one that is kept for the plan of that number; or null.
  const Topology* kept(std::uint32_t plan_number) const;
  /// Where its stages were last set up; null if nowhere yet.
  const Assignment* assignment_of(const Plan& plan) const;
  std::int64_t bytes_sent(HostIndex host) const { return bytes_sent_[host]; }

 private:
  struct Version {
    bool is_hopeless() const { return obstacle && Clock::now() >= hopeless_at; }

    std::shared_ptr<const Topology> deployment;
    std::shared_ptr<const Deployment> current;
    /// The one that is being prepared, and the hosts that have not yet answered.
    std::shared_ptr<const Deployment> next;
    std::set<HostIndex> awaited;
    std::map<HostIndex, std::string> refusals;
    /// Why its stages have no place, and from when on that is an error.
    std::optional<std::string> obstacle;
    Clock::time_point hopeless_at;
    /// Since it was last ready.
    std::size_t broken_off = 0;
  };
  struct PlanRecord {
    std::uint32_t number = 0;
    std::shared_ptr<const Topology> kept;
    std::optional<Assignment> latest;
  };

  /// The links's hosts, of which those are not usable that have refused or are `left_out`.
  Hosts hosts_for(const Version& version, const std::set<HostIndex>& left_out) const;
  /// Throws if a stage has no place.
  Assignment assign(const Version& version, const std::set<HostIndex>& left_out) const;
  void place_all();
  void place(Version& version);
  /// False while the child is not up. It is started if need be.
  bool has_child();
  void obstruct(Version& version, const std::string& reason);
  void prepare(Version& version, Assignment assignment, bool falls_back);
  void compile_here(const std::shared_ptr<const Deployment>& setup);

  const ClusterOptions& options_;
  WorkerLinks& links_;
  Site::Post post_;
  std::map<const Topology*, Version> versions_;
  std::map<const Plan*, PlanRecord> plans_;
  /// All that the hosts have not been told to release, and their blobs.
  std::vector<std::shared_ptr<const Deployment>> setups_;
  std::map<BlobKey, Blob> blobs_;
  std::uint32_t last_setup_ = 0;
  Precautions precautions_;
  bool can_isolate_ = true;
  Table<HostIndex, std::int64_t> bytes_sent_;
  TaskQueue compiler_{1};
};

}  // namespace stagewise::cluster
