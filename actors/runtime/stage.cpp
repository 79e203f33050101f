#include "actors/runtime/stage.hpp"

#include <algorithm>
#include <caf/actor_system.hpp>
#include <caf/send.hpp>
#include <set>

#include "actors/protocol/stage_flow.hpp"

namespace stagewise {
namespace {

/// One run waits behind each thread, so that none idles while word of its last goes round. A batch
/// waits in the stage instead, where it can still fill.
StageFlow::Limits limits_of(const Scheduling& scheduling, const ComputePool& pool,
                            const Executor::Services& services) {
  const bool queues = scheduling.batch.size == 1 && scheduling.execution == Execution::ComputePool;
  return {.item_window = services.item_window,
          .runs = static_cast<std::size_t>(pool.threads()) * (queues ? 2 : 1),
          .batch = scheduling.batch.size,
          .budget = &services.budget};
}

/// Learns up to how many bytes of input a stage's runs take less than some time.
struct ShortRuns {
  void note(std::int64_t bytes, Clock::duration time) {
    bytes_up_to = time < limit ? std::max(bytes_up_to, bytes) : std::min(bytes_up_to, bytes - 1);
  }

  Clock::duration limit;
  std::int64_t bytes_up_to = -1;
};

/// What a task needs to report back.
struct ReturnAddress {
  Gate::Pass pass;  // First, so that it is given up last.
  caf::actor stage;
  std::shared_ptr<Task> task;
  bool is_performed = false;
};

class Stage : public caf::event_based_actor {
 public:
  Stage(caf::actor_config& config, Surroundings* surroundings, const Plan* plan,
        SubgraphIndex index, ComputePool* pool, std::shared_ptr<const Directory> directory)
      : event_based_actor(config),
        surroundings_(*surroundings),
        index_(index),
        scheduling_(plan->subgraphs[index].scheduling),
        outputs_(plan->subgraphs[index].outputs.size()),
        directory_(std::move(directory)),
        pool_(*pool),
        outbox_(directory_->is_routed),
        flow_(*plan, index, limits_of(scheduling_, pool_, surroundings->services),
              outbox_.sender()) {}

  caf::behavior make_behavior() override {
    install_handlers(*this, surroundings_.services);
    return {
        [this](Mail& mail) {
          for (Delivery& delivery : mail.deliveries) {
            flow_.receive(std::move(delivery));
            start_ready();
          }
          proceed();
        },
        [this](const Computed& computed) {
          tasks_.erase(computed.task);
          note_time(computed.task->runs, computed.task->time);
          flow_.finish(std::move(computed.task->runs));
          proceed();
        },
        [this](Wake wake) {
          is_watching_ = is_watching_ && !wake.has_bytes;
          alarm_ = wake.has_bytes ? alarm_ : std::nullopt;
          proceed();
        },
        [this](Sweep) {
          sweep();
          proceed();
        },
        [this](Stop) { quit(); },
    };
  }

  /// The directory and the budget hold this actor's handle, which would keep it alive.
  void on_exit() override {
    surroundings_.services.budget.forget(this);
    directory_.reset();
  }

 private:
  void proceed() {
    start_ready();
    if (flow_.delay().for_bytes && !std::exchange(is_watching_, true)) {
      surroundings_.services.budget.watch(this, [self = caf::actor_cast<caf::actor>(this)] {
        caf::anon_send(self, Wake{.has_bytes = true});
      });
      start_ready();
    }
    if (const auto until = flow_.delay().until; until && (!alarm_ || *until < *alarm_)) {
      alarm_ = until;
      delayed_send(this, *until - Clock::now(), Wake{.has_bytes = false});
    }
    outbox_.flush(*this, *directory_);
  }

  void start_ready() {
    const auto fits_handler = [this](const Run& run) {
      return run.input_bytes <= in_handler_.bytes_up_to;
    };
    for (Runs runs; !(runs = flow_.next_runs(bundled_.bytes_up_to)).empty();) {
      if (scheduling_.execution == Execution::Handler) {
        perform(index_, runs, pool_);
        flow_.finish(std::move(runs));
      } else if (std::ranges::all_of(runs, fits_handler)) {
        const Clock::time_point start = Clock::now();
        perform(index_, runs, pool_);
        note_time(runs, Clock::now() - start);
        flow_.finish(std::move(runs));
      } else {
        hand_over(std::move(runs));
      }
    }
  }

  void note_time(const Runs& runs, Clock::duration time) {
    const bool have_run =
        std::ranges::all_of(runs, [](const Run& run) { return run.outputs.has_value(); });
    if (have_run && scheduling_.cores.empty() && scheduling_.batch.size == 1 &&
        runs[0].errand.job->deployment->programs()[index_]->is_predictable()) {
      const std::int64_t bytes = std::ranges::min_element(runs, {}, &Run::input_bytes)->input_bytes;
      in_handler_.note(bytes, time / runs.size());
      bundled_.note(bytes, time / runs.size());
    }
  }

  void hand_over(Runs runs) {
    const auto address = std::make_shared<ReturnAddress>(ReturnAddress{
        surroundings_.tasks.enter(), caf::actor_cast<caf::actor>(this), std::make_shared<Task>()});
    address->task->runs = std::move(runs);
    tasks_.insert(address->task);
    const auto work = [address, index = index_, &pool = pool_] {
      if (!address->task->is_claimed.test_and_set()) {
        const Clock::time_point start = Clock::now();
        perform(index, address->task->runs, pool);
        address->task->time = Clock::now() - start;
        address->is_performed = true;
      }
    };
    const auto report = [address] {
      if (address->is_performed) {
        caf::anon_send(address->stage, Computed{std::move(address->task)});
      }
    };
    try {
      pool_.enqueue(work, report);
    } catch (const Error&) {  // No thread can start, which fails these requests alone.
      const Failure failure = current_failure(stage_context(index_));
      for (Run& run : address->task->runs) {
        run.outputs.emplace(outputs_, failure);
      }
      tasks_.erase(address->task);
      flow_.finish(std::move(address->task->runs));
    }
  }

  /// Also takes back the tasks of stopped requests that still wait for a thread.
  void sweep() {
    flow_.sweep();
    std::erase_if(tasks_, [this](const std::shared_ptr<Task>& task) {
      const auto is_needed = [this](const Run& run) { return run.errand.job->needs(index_); };
      if (std::ranges::any_of(task->runs, is_needed) || task->is_claimed.test_and_set()) {
        return false;
      }
      flow_.finish(std::move(task->runs));
      return true;
    });
  }

  Surroundings& surroundings_;
  SubgraphIndex index_;
  const Scheduling& scheduling_;
  std::size_t outputs_;
  std::shared_ptr<const Directory> directory_;
  ComputePool& pool_;
  Outbox outbox_;
  StageFlow flow_;
  std::set<std::shared_ptr<Task>> tasks_;
  /// A model's run that takes less than the trip through the pool is better done here. Those that
  /// take a few times as long share a trip.
  ShortRuns in_handler_{std::chrono::microseconds(15)};
  ShortRuns bundled_{std::chrono::microseconds(100)};
  bool is_watching_ = false;
  std::optional<Clock::time_point> alarm_;
};

}  // namespace

caf::actor spawn_stage(caf::actor_system& system, Surroundings& surroundings, const Plan& plan,
                       SubgraphIndex stage, ComputePool& pool,
                       std::shared_ptr<const Directory> directory) {
  return system.spawn<Stage>(&surroundings, &plan, stage, &pool, std::move(directory));
}

}  // namespace stagewise
