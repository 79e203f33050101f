#pragma once

#include "actors/protocol/batch_queue.hpp"
#include "actors/protocol/fan_out.hpp"
#include "actors/protocol/run.hpp"
#include "actors/protocol/turns.hpp"

namespace stagewise {

/// The protocol of one stage, without threads: what it waits for, when it may run, and where its
/// outputs go. A stage actor drives one, and so does the linear executor.
class StageFlow {
 public:
  struct Limits {
    /// How many items of one fan-out run may be under way at once.
    std::size_t item_window = 1;
    /// How many runs may be, whatever the subgraph allows.
    std::size_t runs = 1;
    /// The most requests in a batch, likewise.
    std::size_t batch = 1;
    /// Null for no bound on bytes.
    Budget* budget = nullptr;
  };

  /// Why runs that have all their inputs do not start, if not for lack of a free place.
  struct Delay {
    bool for_bytes = false;
    /// When a batch that is not full will have waited enough.
    std::optional<Clock::time_point> until;
  };

  /// The stage's program of that version; null if it has none, and then the run is skipped.
  using FindProgram = std::function<std::shared_ptr<const Program>(const Version&)>;

  /// The plan must outlive it.
  StageFlow(const Plan& plan, SubgraphIndex stage, const Limits& limits, FindProgram find_program,
            Send send);

  /// What need not run is passed on at once, as marks: what has failed, been skipped or stopped, or
  /// is not asked for.
  void receive(Delivery&& delivery);
  /// Passes on the waiting runs whose requests have been stopped since.
  void sweep();

  /// The oldest run of the highest priority that may start, with those that join it in a batch; or
  /// none. Where many wait whose inputs have at most `bundled_bytes`, several come at once, to run
  /// one after another. All have one priority.
  Runs next_runs(std::int64_t bundled_bytes = -1);
  /// Why the last call gave none.
  const Delay& delay() const { return delay_; }
  void finish(Runs runs);

  /// The priority of the first run, if all that it lacks is a free place.
  std::optional<int> priority_without_place() const;
  /// Frees the place of runs that have not begun after all. They wait again.
  void put_back(Runs runs);

  /// How many runs have all their inputs, and have not started.
  std::size_t queue_depth() const { return ready_.size() + out_of_turn_.size(); }

 private:
  using Ready = std::map<Ticket, Run>;

  void add_ready(Run&& run);
  Run take_ready(Ready::iterator entry);
  /// Where the stage keeps order: makes the lane's next request ready, if it has its inputs.
  void give_turn(std::uint64_t lane);
  bool may_grow(const Run& run) const;
  /// The oldest run of the highest priority for which the bytes allow that, or the end.
  Ready::iterator first_that_may_grow();
  /// That run, and its share of the small runs behind it.
  Runs take_bundle(Ready::iterator first, std::int64_t bundled_bytes);
  Runs take_batch(const Run& first);
  /// Without outputs, `mark` comes out of every port.
  void pass_on(Run&& run, const Value& mark = Skipped());

  SubgraphIndex stage_;
  const Subgraph& subgraph_;
  Limits limits_;
  FindProgram find_program_;
  Send send_;
  Join join_;
  Routes routes_;
  std::optional<ItemWindow> fan_out_;
  std::optional<ItemCollector> gather_;
  Turns<std::uint64_t> turns_;
  /// Requests that were passed on before their notice came, which across machines may be late.
  std::set<std::uint64_t> passed_early_;
  /// By request: the runs that have their inputs, but not their turn.
  std::map<std::uint64_t, Run> out_of_turn_;
  Ready ready_;
  /// Has all of `ready_`, if the stage makes batches.
  std::optional<BatchQueue> batches_;
  std::size_t running_ = 0;
  /// Whether any run has given more bytes than it took; unknown before the first.
  std::optional<bool> grows_;
  Delay delay_;
};

}  // namespace stagewise
