#pragma once

#include "actors/cluster/child_worker.hpp"
#include "actors/cluster/placer.hpp"
#include "actors/net/network.hpp"
#include "actors/threads/thread_pool.hpp"
#include "actors/wire/messages.hpp"
#include "graph/base/non_copyable.hpp"

namespace stagewise::cluster {

/// A coordinator's links to its workers. It dials each until it answers, measures it, and dials
/// again when it is lost. All calls and events are on the pipeline's strand.
class WorkerLinks : NonCopyable {
 public:
  enum class State : std::uint8_t { Down, Greeting, Up, Leaving };

  struct Worker {
    bool is_connected() const { return state == State::Up || state == State::Leaving; }
    bool is_usable() const { return state == State::Up && !is_retired; }
    /// Whether it is still connected, but is to be dismissed when its work is done.
    bool is_on_its_way_out() const { return is_connected() && !is_usable(); }

    /// What users and other workers know it by.
    Address address;
    ListEntry entry;
    /// No other worker of this pipeline ever has the same. It is 0 while the index is free.
    std::uint32_t serial = 0;
    /// Where to dial it, which is absent until its name has been looked up; and where that was last
    /// done.
    std::optional<Address> target;
    Address dialled;
    /// It gets no more stages, and is not dialled again.
    bool is_retired = false;
    State state = State::Down;
    LinkId link = 0;
    Welcome welcome;
    /// Why it was last found down; empty before that.
    std::string problem;
    bool is_known = false;
    /// Bytes a second, and the seconds of one way.
    double bandwidth = unlimited;
    double delay = 0;
    /// How far its clock is ahead.
    Clock::duration lead{};

    Clock::time_point joined_at;
    /// When it said that it is leaving, or was retired.
    Clock::time_point leaving_since;
    int probes = 0;
    Clock::time_point probed_at;
    Clock::time_point retry_at;
    Clock::duration pause{};
  };

  struct Events {
    /// It is up, it is leaving, or it is down without having been up.
    std::function<void(HostIndex)> change;
    std::function<void(HostIndex)> loss;
    std::function<void(HostIndex, Message)> message;
  };

  WorkerLinks(Network& network, Post post, Hello greeting, Events events);
  /// Closes the links, at which the workers free what they hold.
  ~WorkerLinks();

  /// A row for each index that a worker may have. The coordinator's is empty, and the last is for
  /// the child.
  const Table<HostIndex, Worker>& workers() const { return workers_; }
  /// The indices that are in use, but for those two, in the order of the workers' entries.
  const std::vector<HostIndex>& listed() const { return listed_; }
  /// The worker that the coordinator may start on its own machine. Users do not see it as a host.
  HostIndex child() const { return HostIndex(workers_.size() - 1); }
  /// "worker a:7000", or "this machine".
  std::string name_of(HostIndex host) const;
  /// All but the child. The figures are rounded, so that noise does not move stages between runs.
  Hosts hosts(int own_threads) const;
  /// Why each that is not up is not, as "; a:7000: the reason".
  std::string problems() const;

  /// A sentence for a worker that has been tried and has never answered.
  std::optional<std::string> absence_of(HostIndex host) const;
  /// Whether any listed worker has ever answered, even one that is gone.
  bool has_known_any() const { return has_known_any_; }

  /// Gives a worker the lowest free index, or returns none if there is none. One that is known by a
  /// name is dialled only once it is aimed.
  HostIndex add(const Address& address, ListEntry entry);
  void aim(HostIndex host, const Address& target);
  /// From now on it is known by that address, and dialled there.
  void rename(HostIndex host, const Address& address);
  /// Notes that as the problem of a worker which has never been aimed.
  void note_unresolved(HostIndex host, const std::string& reason);
  void set_retired(HostIndex host, bool is_retired);
  /// Frees the index of a worker that is not connected.
  void erase(HostIndex host);

  /// Dials those whose time has come.
  void tick();
  /// Does nothing unless it is connected.
  void send(HostIndex host, const Message& message, Urgency urgency = Urgency::Usual);
  /// Does nothing if the child is running. Throws if its program cannot be started.
  void start_child(const std::vector<std::string>& command);
  /// Counts the child as leaving, if it is up.
  void retire_child();
  /// Closes the link without an event, and ends the worker if it is the child.
  void dismiss(HostIndex host, std::string reason);

 private:
  /// Another address of the same name at which this worker is in use; or none.
  HostIndex twin_of(HostIndex host) const;
  void dial(HostIndex host);
  void dial_child_when_ready();
  void on_close(HostIndex host, std::string reason);
  void on_message(HostIndex host, Message message);
  void greet(HostIndex host, Message message);
  void probe(Worker& worker, std::int64_t bytes);

  Network& network_;
  Post post_;
  Hello greeting_;
  Events events_;
  Table<HostIndex, Worker> workers_;
  std::vector<HostIndex> listed_;
  /// No index from this one on has ever been used, but the child's.
  std::size_t used_end_ = 1;
  std::uint32_t last_serial_ = 0;
  bool has_known_any_ = false;
  std::optional<ChildWorker> child_process_;
};

}  // namespace stagewise::cluster
