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

    Address address;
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

    /// When it said that it is leaving.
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

  WorkerLinks(Network& network, Post post, const std::vector<Address>& addresses, Hello greeting,
              Events events);
  /// Closes the links, at which the workers free what they hold.
  ~WorkerLinks();

  /// The entry for the coordinator's host is empty, and the last is for the child.
  const Table<HostIndex, Worker>& workers() const { return workers_; }
  /// The worker that the coordinator may start on its own machine. Users do not see it as a host.
  HostIndex child() const { return HostIndex(workers_.size() - 1); }
  /// "worker a:7000", or "this machine".
  std::string name_of(HostIndex host) const;
  /// All but the child. The figures are rounded, so that noise does not move stages between runs.
  Hosts hosts(int own_threads) const;
  /// Why each that is not up is not, as "; a:7000: the reason".
  std::string problems() const;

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
  std::optional<ChildWorker> child_process_;
};

}  // namespace stagewise::cluster
