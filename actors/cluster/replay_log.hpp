#pragma once

#include "actors/cluster/placer.hpp"

namespace stagewise::cluster {

/// The open requests of a pipeline on workers, without threads. It keeps the inputs of each until
/// it has ended, so that all can start again. Tickets carry the number of that attempt, and those
/// of an earlier one are ignored, which is why a result counts once.
///
/// A request that has lost enough hosts, or any when few are left, is a suspect and runs alone. So
/// one that crashes its hosts uses up its own last try, and nobody else's.
class ReplayLog {
 public:
  struct Entry {
    /// The number of the version that the caller's request names.
    std::uint32_t version() const { return inputs.ticket.request->version->number; }
    Progress& progress() const { return inputs.ticket.request->progress; }

    Delivery inputs;
    /// While it runs: the stages' copy of the request, which names a `Deployment`, and which a
    /// restart can stop.
    std::shared_ptr<Request> running;
    /// The hosts of its last attempt, until the loss of one has been counted.
    std::vector<HostIndex> hosts;
    bool has_run = false;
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

  explicit ReplayLog(const Limits& limits) : limits_(limits) {}

  std::uint32_t attempt() const { return attempt_; }
  /// How often a request has been started again. Any thread may ask.
  std::uint64_t replays() const { return replays_; }
  /// Null unless the request is running, in that attempt.
  const Entry* find(std::uint64_t request, std::uint32_t attempt) const;
  bool is_running_on(HostIndex host) const;
  /// Whether a request that has not been stopped is running there.
  bool is_wanted_on(HostIndex host) const;
  bool has_suspects() const;
  /// Whether some request has been failed for the hosts that it lost.
  bool has_convicted() const { return has_convicted_; }
  /// No request before it is running.
  std::uint64_t oldest() const { return running_.empty() ? 0 : running_.begin()->first; }

  void add(Delivery inputs);
  /// The oldest that waits, if it may start now; or null.
  const Entry* next() const;
  /// False while requests run on another deployment, from which a stage that keeps order moves.
  bool may_start_on(const Deployment& deployment) const;
  /// The inputs of the next for this attempt; or nothing if it has been stopped, and ends here.
  std::optional<Delivery> start_next(std::shared_ptr<const Deployment> deployment);
  void fail_next(const Failure& failure);
  /// A running request has ended.
  void forget(std::uint64_t request);
  /// Adds to a running request's `failed_on`. False if the host was there already.
  bool note_failure(std::uint64_t request, HostIndex host);

  /// Ends the stopped requests that wait, and returns those that run and have not been returned.
  std::vector<std::uint64_t> sweep();
  /// Begins a new attempt, for which all that run wait.
  void restart();
  /// After a restart: counts the loss against the requests that were there. A suspect fails at once
  /// if it could otherwise take the last host.
  void blame(HostIndex host, const std::string& name,
             const std::function<Reserve(std::uint32_t version)>& reserve_of);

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

  Limits limits_;
  std::atomic<std::uint64_t> replays_ = 0;
  std::uint32_t attempt_ = 0;
  /// Each of `running_` is older than all of `waiting_`.
  Entries running_;
  Entries waiting_;
  std::map<HostIndex, Use> uses_;
  std::uint64_t choices_ = 0;
  bool has_convicted_ = false;
  std::vector<Completion> completions_;
};

}  // namespace stagewise::cluster
