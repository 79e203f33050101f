#pragma once

#include "actors/cluster/deployer.hpp"

namespace stagewise::cluster {

/// Fetches what the workers have counted and recorded, and adds it to the coordinator's own. All
/// calls are on the pipeline's strand.
class MetricsCollector {
 public:
  /// Both must outlive it.
  MetricsCollector(WorkerLinks& links, const Deployer& deployer);

  /// A request has come with that recorder. Only the latest gets the workers' excerpts.
  void follow(const std::shared_ptr<Recorder>& recorder);
  /// Asks all workers. `done` is called when each has answered or is gone.
  void audit(std::function<void()> done = {});
  /// Asks every second, so that little is lost with a worker.
  void tick();

  void receive(HostIndex host, const Account& account);
  /// For a host that has done its last run: asks it once more. True when it has answered that.
  bool has_settled(HostIndex host);
  /// It will not answer.
  void forget(HostIndex host);
  /// It is gone for good, and its index may go to another.
  void erase(HostIndex host);
  /// No report will name the worker with that serial number.
  void forget_serial(std::uint32_t serial);

 private:
  /// Each worker that owes an answer has a share of it, and the last to go makes the call.
  using Share = std::shared_ptr<void>;

  WorkerLinks& links_;
  const Deployer& deployer_;
  std::shared_ptr<Recorder> recorder_;
  std::map<HostIndex, std::deque<Share>> owed_;
  std::set<HostIndex> settling_;
  Clock::time_point asked_at_ = Clock::now();
};

}  // namespace stagewise::cluster
