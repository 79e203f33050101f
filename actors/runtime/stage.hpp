#pragma once

#include <set>

#include "actors/protocol/stage_flow.hpp"
#include "actors/runtime/actor.hpp"

namespace stagewise {

/// The actor of one subgraph. It holds the subgraph's programs by version, runs a request's in the
/// pool once the inputs are there, and sends the outputs straight to their consumers.
///
/// Whatever else a stage keeps must be a cache that can be rebuilt, since `reset` drops it. A
/// stream's declared state is no such thing, and arrives with each request.
class Stage : public Actor {
 public:
  /// What the stages of one host share.
  struct Environment {
    std::shared_ptr<Strand> strand;
    std::shared_ptr<ComputePool> pool;
    std::shared_ptr<Budget> budget;
    std::function<void(const std::string&)> on_fault;
  };

  /// Throws if the stage has cores of its own, and their threads cannot start.
  Stage(const Environment& environment, std::shared_ptr<const Topology> topology,
        SubgraphIndex index, Send send);
  ~Stage() override { drop_tasks(); }

  // Each of these posts a message.

  void install(std::uint32_t version, std::shared_ptr<const Program> program);
  void uninstall(std::uint32_t version);
  /// Passes on the runs of stopped requests, also those that wait for a thread.
  void sweep();
  /// Forgets all requests, and keeps the programs.
  void reset();

 private:
  struct Task;
  /// Puts the task first that should run last.
  struct LastFirst {
    bool operator()(const std::shared_ptr<Task>& one, const std::shared_ptr<Task>& other) const;
  };

  /// Learns up to how many bytes of input the stage's runs take less than some time.
  struct ShortRuns {
    void note(std::int64_t bytes, Clock::duration time) {
      bytes_up_to = time < limit ? std::max(bytes_up_to, bytes) : std::min(bytes_up_to, bytes - 1);
    }

    Clock::duration limit;
    std::int64_t bytes_up_to = -1;
  };

  void receive(Delivery&& delivery) override { flow_->receive(std::move(delivery)); }
  void settle() override;
  void on_fault(const std::string& fault) override { environment_.on_fault(fault); }

  void begin_flow();
  void start_ready();
  void hand_over(Runs runs);
  /// If the first run lacks a place, takes back a task of a lower priority that no thread has
  /// begun.
  void make_place();
  void finish(Runs runs, Clock::duration time);
  void drop_tasks();

  Environment environment_;
  std::shared_ptr<const Topology> topology_;
  SubgraphIndex index_;
  const Scheduling& scheduling_;
  Send send_;
  std::shared_ptr<ComputePool> pool_;
  std::map<std::uint32_t, std::shared_ptr<const Program>> programs_;
  std::optional<StageFlow> flow_;
  /// Those that the pool has.
  std::set<std::shared_ptr<Task>, LastFirst> tasks_;
  std::shared_ptr<const Post> report_ = std::make_shared<Post>(lending_poster());
  /// A model's run that takes less than the trip through the pool is better done here. Those that
  /// take a few times as long share a trip.
  ShortRuns in_handler_{std::chrono::microseconds(15)};
  ShortRuns bundled_{std::chrono::microseconds(100)};
  /// What each of the latest such runs took.
  Clock::duration run_time_{};
  /// Wakes the stage when a batch has waited enough.
  Timer timer_;
  std::optional<Clock::time_point> timer_due_;
};

}  // namespace stagewise
