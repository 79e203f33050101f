#pragma once

#include <list>

#include "actors/cluster/avoidance.hpp"
#include "actors/cluster/cluster.hpp"
#include "actors/cluster/metrics_collector.hpp"
#include "actors/cluster/replay_log.hpp"
#include "actors/cluster/worker_list.hpp"
#include "actors/net/link_router.hpp"

namespace stagewise::cluster {

/// What a coordinator needs to run stages on workers. It lets each request start on a deployment
/// that is ready, and has all start again when a host or a link is lost. Except for `replays`, all
/// calls are on the coordinator's strand.
class Supervisor : public Supervision {
 public:
  /// All three must outlive it.
  Supervisor(const ClusterOptions& options, Network& network, Coordinator& coordinator);

  // `Cluster` describes these.
  void connect(Done done);
  void await(std::uint32_t version, Done done);
  void audit(Done done);
  HostStates hosts(const Topology* topology) const;
  const History& history() const { return history_; }
  void watch(HostWatcher watcher) { watcher_ = std::move(watcher); }
  WorkerList& list() { return list_; }
  std::uint64_t replays() const { return log_.replays(); }

  void install(const Version& version, Programs programs) override;
  void uninstall(std::uint32_t version) override { deployer_.remove(version); }
  void add(Delivery inputs) override;
  bool accept(Delivery& results) override;
  void forget(std::uint64_t request) override { log_.forget(request); }
  void sweep() override;
  void settle() override;
  void break_down(const std::string& message) override;

 private:
  void finish_connecting();
  void start_waiting();
  void tick();
  void see_off(HostIndex host);
  /// Drops all that is kept under the indices of retired workers that are no longer connected.
  void erase_departed();

  /// Looks for a host's fault among a request's results. True if the request is to run again.
  bool retries_elsewhere(const ReplayLog::Entry& entry, Delivery& results);
  void on_message(HostIndex host, Message message);
  void on_values(HostIndex host, Values values);
  void on_cutoff(HostIndex host, const Cutoff& cutoff);
  void on_change(HostIndex host);
  void on_loss(HostIndex host);
  void restart();
  void take_precautions();
  std::string name_of(HostIndex host) const { return links_.workers()[host].address.text(); }

  const ClusterOptions& options_;
  Network& network_;
  Coordinator& coordinator_;
  WorkerLinks links_;
  Deployer deployer_;
  WorkerList list_;
  MetricsCollector collector_;
  LinkRouter link_router_;
  ReplayLog log_;
  Avoidance avoidance_;
  History history_;
  HostWatcher watcher_;
  /// Whether workers have come or gone since the watcher was last called.
  bool has_news_ = false;
  /// Until the first contact with all workers is over.
  Done connecting_;
  Clock::time_point began_at_ = Clock::now();
  /// Those who wait for a version.
  std::list<std::pair<std::uint32_t, Done>> awaiting_;
  Timer next_tick_;
};

}  // namespace stagewise::cluster
