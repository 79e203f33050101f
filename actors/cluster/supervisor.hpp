#pragma once

#include <list>

#include "actors/cluster/avoidance.hpp"
#include "actors/cluster/cluster.hpp"
#include "actors/cluster/metrics_collector.hpp"
#include "actors/net/link_router.hpp"

namespace stagewise::cluster {

/// The coordinator of a pipeline on workers. It starts each request on a setup that is ready,
/// routes what comes to this machine, and starts all again when a host or a link is lost.
class Supervisor {
 public:
  /// Called once, with an error or without.
  using Done = std::function<void(std::optional<std::string>)>;

  explicit Supervisor(ClusterOptions options);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { stop(); }

  void post(std::function<void()> chore) const { site_.poster()(std::move(chore)); }
  void stop();

  // The rest is for chores. `Cluster` describes most.

  void connect(Done done);
  void prepare(std::shared_ptr<const Topology> deployment, Done done);
  void audit(Done done);
  Table<HostIndex, HostState> hosts(const Plan* plan) const;
  void equip(const Executor::Services& services);
  void add(Start request);
  void sweep();

 private:
  struct Preparation {
    std::shared_ptr<const Topology> deployment;
    Done done;
  };

  void settle();
  void finish_connecting();
  void start_waiting();
  void tick();
  void see_off(HostIndex host);
  void break_down(const std::string& fault);

  void route(Delivery delivery);
  /// Looks for a host's fault among a request's results. True if the request is to run again.
  bool retries_elsewhere(const ReplayLog::Entry& entry, Delivery& results);
  void on_message(HostIndex host, Message message);
  void on_values(Values values);
  void on_cutoff(HostIndex host, const Cutoff& cutoff);
  void on_change(HostIndex host);
  void on_loss(HostIndex host);
  void restart();
  void take_precautions();
  void announce_attempt(HostIndex host);
  std::string name_of(HostIndex host) const { return links_.workers()[host].address.text(); }

  ClusterOptions options_;
  Network network_;
  Site site_;
  WorkerLinks links_;
  Deployer deployer_;
  MetricsCollector collector_;
  Courier courier_;
  ReplayLog log_;
  Avoidance avoidance_;
  std::optional<Executor::Services> services_;
  /// Until the first contact with all workers is over.
  Done connecting_;
  Clock::time_point began_at_ = Clock::now();
  std::list<Preparation> preparations_;
};

}  // namespace stagewise::cluster
