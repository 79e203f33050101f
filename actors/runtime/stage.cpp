#include "actors/runtime/stage.hpp"

#include <algorithm>
#include <thread>

namespace stagewise {
namespace {

/// How long a compute thread leaves lower priorities waiting, while the actors pass on its outputs.
constexpr std::chrono::milliseconds time_to_pass_on{1};

}  // namespace

/// Runs that a stage has handed to its pool.
struct Stage::Task {
  /// True for the one who gets them: a thread of the pool, or the stage when it takes them back.
  bool claim() { return !is_claimed.test_and_set(); }

  /// Keeps the calling thread free until the actors have given the pool the request's next runs.
  /// Otherwise a request could wait for a run of a lower priority at each of its stages.
  void await_next_stage() const {
    std::optional<Clock::time_point> end;
    while (pool->has_only_lower_than(rank.priority) && !is_idle(*strand)) {
      end = end.value_or(Clock::now() + time_to_pass_on);
      if (Clock::now() >= *end) {
        return;
      }
      std::this_thread::yield();
    }
  }

  std::shared_ptr<Strand> strand;
  std::shared_ptr<ComputePool> pool;
  /// Of its first run.
  Rank rank;
  Runs runs;
  std::atomic_flag is_claimed;
  /// Absent unless the pool has performed them.
  std::optional<Clock::duration> time;
};

bool Stage::LastFirst::operator()(const std::shared_ptr<Task>& one,
                                  const std::shared_ptr<Task>& other) const {
  return std::tie(other->rank, other) < std::tie(one->rank, one);
}

Stage::Stage(const Environment& environment, std::shared_ptr<const Topology> topology,
             SubgraphIndex index, Send send)
    : Actor(environment.strand),
      environment_(environment),
      topology_(std::move(topology)),
      index_(index),
      scheduling_(topology_->plan.subgraphs[index].scheduling),
      send_(std::move(send)),
      pool_(ComputePool::of(scheduling_, environment.pool)) {
  if (scheduling_.execution == Execution::Handler) {
    refuse_lent_threads();
  }
  begin_flow();
}

void Stage::begin_flow() {
  // One run waits behind each thread, so that none idles while word of its last goes round. A batch
  // waits in the stage instead, where it can still fill.
  const bool queues =
      scheduling_.batch.size == 1 && scheduling_.execution == Execution::ComputePool;
  const StageFlow::Limits limits{
      .item_window = topology_->item_window,
      .runs = static_cast<std::size_t>(pool_->threads()) * (queues ? 2 : 1),
      .batch = scheduling_.batch.size,
      .budget = environment_.budget.get()};
  const auto find_program = [this](const Version& version) {
    const auto found = programs_.find(version.number);
    return found != programs_.end() ? found->second : nullptr;
  };
  flow_.emplace(topology_->plan, index_, limits, find_program, send_);
}

void Stage::install(std::uint32_t version, std::shared_ptr<const Program> program) {
  post([this, version, program = std::move(program)] { programs_[version] = program; });
}

void Stage::uninstall(std::uint32_t version) {
  post([this, version] { programs_.erase(version); });
}

void Stage::sweep() {
  post([this] {
    flow_->sweep();
    std::erase_if(tasks_, [this](const std::shared_ptr<Task>& task) {
      const auto is_needed = [this](const Run& run) { return run.ticket.request->needs(index_); };
      if (std::ranges::any_of(task->runs, is_needed) || !task->claim()) {
        return false;
      }
      flow_->finish(std::move(task->runs));
      task->strand.reset();
      return true;
    });
  });
}

void Stage::reset() {
  post([this] {
    drop_tasks();
    begin_flow();
  });
}

void Stage::drop_tasks() {
  for (const std::shared_ptr<Task>& task : std::exchange(tasks_, {})) {
    if (task->claim()) {
      task->runs.clear();
      task->strand.reset();
    }
  }
}

void Stage::settle() {
  start_ready();
  if (flow_->delay().for_bytes) {
    environment_.budget->watch(this, [post = poster()] { post([] {}); });
    start_ready();
  }
  if (const auto due = flow_->delay().until; due && (!timer_due_ || *due < *timer_due_)) {
    timer_due_ = due;
    timer_ = call_at(*due, [this, post = poster()] { post([this] { timer_due_.reset(); }); });
  }
  topology_->meters[index_].set_queue_depth(flow_->queue_depth());
}

void Stage::start_ready() {
  // Several short runs may together be worth a trip, which lets other cores take some of them.
  const auto are_short = [this](const Runs& runs) {
    const auto is_short = [this](const Run& run) {
      return run.input_bytes <= in_handler_.bytes_up_to;
    };
    return std::ranges::all_of(runs, is_short) &&
           (pool_->threads() == 1 || run_time_ < in_handler_.limit / 4 ||
            (runs.size() == 1 && tasks_.empty()));
  };
  const auto next_runs = [this] {
    make_place();
    return flow_->next_runs(bundled_.bytes_up_to);
  };
  for (Runs runs; !(runs = next_runs()).empty();) {
    if (scheduling_.execution == Execution::Handler || are_short(runs)) {
      const Clock::duration time = perform(index_, runs, *pool_);
      finish(std::move(runs), time);
      expect_answer();
    } else {
      hand_over(std::move(runs));
    }
  }
}

void Stage::make_place() {
  const std::optional<int> priority = flow_->priority_without_place();
  for (auto entry = tasks_.begin();
       priority && entry != tasks_.end() && (*entry)->rank.priority < *priority; ++entry) {
    if (Task& task = **entry; task.claim()) {
      flow_->put_back(std::move(task.runs));
      task.strand.reset();
      tasks_.erase(entry);
      return;
    }
  }
}

void Stage::hand_over(Runs runs) {
  const Rank rank = runs[0].ticket.rank();
  const auto task = std::make_shared<Task>(strand(), pool_, rank, std::move(runs));
  tasks_.insert(task);
  const auto work = [task, index = index_] {
    if (task->claim()) {
      task->time = perform(index, task->runs, *task->pool);
    }
  };
  const auto done = [this, task, report = report_] {
    if (task->time) {
      (*report)([this, task] {
        if (tasks_.erase(task) > 0) {
          finish(std::move(task->runs), *task->time);
        }
      });
      task->await_next_stage();
    }
  };
  pool_->enqueue(work, done, rank.priority);
}

void Stage::finish(Runs runs, Clock::duration time) {
  const auto has_run = [](const Run& run) { return run.outputs.has_value(); };
  if (scheduling_.cores.empty() && scheduling_.batch.size == 1 &&
      runs[0].program->is_predictable() && std::ranges::all_of(runs, has_run)) {
    const std::int64_t bytes = std::ranges::min_element(runs, {}, &Run::input_bytes)->input_bytes;
    run_time_ = time / runs.size();
    in_handler_.note(bytes, run_time_);
    bundled_.note(bytes, run_time_);
  }
  flow_->finish(std::move(runs));
}

}  // namespace stagewise
