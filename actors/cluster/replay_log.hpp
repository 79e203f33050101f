#pragma once

#include "actors/cluster/placer.hpp"
#include "actors/protocol/request_flow.hpp"

namespace stagewise::cluster {

/// A deployment on certain hosts. A request pins one for the length of an attempt.
struct Deployment {
  std::uint32_t number = 0;
  std::shared_ptr<const Topology> deployment;
  Assignment assignment;
  /// It runs stages in the coordinator's process that were meant for workers.
  bool falls_back = false;
};

/// The open requests of a pipeline on workers, without threads. It keeps the inputs of each until
/// it has ended, so that all can start again. Tickets carry the number of that attempt, and those
/// of an earlier one are ignored, which is why a result counts once.
///
/// A request that has lost enough hosts, or any when few are left, is a suspect and runs alone. So
/// one that crashes its hosts uses up its own last try, and nobody else's.
class ReplayLog {
 public:
  struct Entry {
    Start request;
    /// While it runs. Stages get a job of their own for each attempt, which a restart can stop.
    std::shared_ptr<const Deployment> setup;
    std::shared_ptr<Request> job;
    /// The hosts of its last attempt, until the loss of one has been counted.
    std::vector<HostIndex> hosts;
    int losses = 0;
    bool is_suspect = false;
    /// The hosts where it has failed through no fault of its own.
    std::set<HostIndex> failed_on;
  };

  /// In losses of one request.
  struct Limits {
    int until_alone = 1;
    int until_failed = 1;
  };

  /// `send` gets deliveries that name their stage.
  ReplayLog(const Limits& limits, std::function<void(Delivery)> send);

  std::uint32_t attempt() const { return attempt_; }
  /// Null unless the request is running, in that attempt.
  const Entry* find(std::uint64_t request, std::uint32_t attempt) const;
  bool is_open_on(const Topology& deployment) const;
  bool is_running_on(HostIndex host) const;
  /// Whether a request that has not been stopped is running there.
  bool is_wanted_on(HostIndex host) const;
  bool has_suspects() const;
  /// Whether some request has been failed for the hosts that it lost.
  bool has_convicted() const { return has_convicted_; }
  /// No request before it is running.
  std::uint64_t oldest() const { return running_.empty() ? 0 : running_.begin()->first; }

  void add(Start request);
  /// The oldest that waits, if it may start now; or null.
  const Entry* next() const;
  /// False if it has to wait for requests of another setup, because a stage that keeps order moves.
  bool start_next(const std::shared_ptr<const Deployment>& setup);
  void fail_next(const Failure& failure);
  /// Takes results.
  void collect(Delivery delivery);
  /// Adds to a running request's `failed_on`. False if the host was there already.
  bool note_failure(std::uint64_t request, HostIndex host);

  /// Ends the stopped requests that wait, and returns those that run and have not been returned.
  std::vector<std::uint64_t> sweep();
  /// Begins a new attempt, for which all that run wait.
  void restart();
  /// After a restart: counts the loss against the requests that were there. A suspect fails at once
  /// if it could otherwise take the last host.
  void blame(HostIndex host, const std::string& name,
             const std::function<Reserve(const Topology&)>& reserve_of);

  /// Forgets those that wait, without an ending.
  void drop_waiting() { waiting_.clear(); }

  std::vector<Completion> take_completions() { return std::exchange(completions_, {}); }

 private:
  using Entries = std::map<std::uint64_t, Entry>;
  struct Use {
    std::size_t requests = 0;
    /// The latest that chose it.
    std::uint64_t last = 0;
  };

  void choose_hosts(Entry& entry);
  Entries::iterator fail(Entries::iterator waiting, const Failure& failure);
  RequestFlow& flow_of(const Topology& deployment);

  Limits limits_;
  std::function<void(Delivery)> send_;
  std::uint32_t attempt_ = 0;
  /// Each of `running_` is older than all of `waiting_`.
  Entries running_;
  Entries waiting_;
  std::map<const Plan*, RequestFlow> flows_;
  std::map<HostIndex, Use> uses_;
  std::uint64_t choices_ = 0;
  bool has_convicted_ = false;
  std::vector<Completion> completions_;
};

}  // namespace stagewise::cluster
