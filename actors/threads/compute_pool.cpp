#include "actors/threads/compute_pool.hpp"

#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <tbb/task_scheduler_observer.h>

#include <atomic>
#include <condition_variable>
#include <limits>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include "actors/threads/affinity.hpp"
#include "actors/threads/control_groups.hpp"
#include "actors/threads/one_thread.hpp"
#include "actors/threads/thread_pool.hpp"
#include "actors/threads/threads.hpp"
#include "graph/base/at_exit.hpp"
#include "graph/base/limits.hpp"

namespace stagewise {
namespace {

/// Binds each thread to some cores while it is in an arena.
class Binder : public tbb::task_scheduler_observer, NonCopyable {
 public:
  Binder(tbb::task_arena& arena, std::vector<int> cores)
      : task_scheduler_observer(arena), cores_(std::move(cores)) {
    observe(true);
  }
  /// The base class would stop only when the cores are gone.
  ~Binder() override { observe(false); }

  void on_scheduler_entry(bool /*is_worker*/) override { bindings().emplace_back(cores_); }
  void on_scheduler_exit(bool /*is_worker*/) override { bindings().pop_back(); }

 private:
  /// A thread may enter one arena from within another.
  static std::list<Binding>& bindings() {
    thread_local std::list<Binding> stack;
    return stack;
  }

  std::vector<int> cores_;
};

class Arena : public ComputePool {
 public:
  Arena(int threads, const std::vector<int>& cores)
      : threads_(threads), for_stages_(threads, 0), for_callers_(threads, 1) {
    if (!cores.empty()) {
      binders_.emplace_back(for_stages_, cores);
      binders_.emplace_back(for_callers_, cores);
    }
  }

  int threads() const override { return threads_; }

  int parallelism() const override {
    const int runs = std::max(runs_.load(std::memory_order_relaxed), 1);
    return OneThread::holds() ? 1 : (threads_ + runs - 1) / runs;
  }

  bool can_help() const override { return runs_.load(std::memory_order_relaxed) + 1 < threads_; }

  void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const override {
    // Isolated, so that the caller takes on no other run's work while it waits.
    for_callers_.execute([&] {
      tbb::this_task_arena::isolate([&] { tbb::parallel_for(std::size_t{0}, count, body); });
    });
  }

  // TBB has priorities only between arenas. So each of its tasks stands for whichever job is first
  // when it starts.
  void enqueue(std::function<void()> work, std::function<void()> done, int priority) override {
    ++runs_;
    add_job({std::move(work), std::move(done)}, priority);
    for_stages_.enqueue([this] {
      const Job job = take_job();
      job.work();
      --runs_;
      job.done();
    });
  }

  bool has_only_lower_than(int priority) const override {
    return first_priority_.load(std::memory_order_relaxed) < priority;
  }

  void execute(const std::function<void()>& work) override {
    ++runs_;
    const AtExit done([this] { --runs_; });
    for_callers_.execute(work);
  }

 private:
  struct Job {
    std::function<void()> work;
    std::function<void()> done;
  };

  /// No priority is above it.
  static constexpr int no_job = std::numeric_limits<int>::max();

  void add_job(Job job, int priority) {
    const std::lock_guard lock(mutex_);
    jobs_.emplace(priority, std::move(job));
    first_priority_.store(jobs_.begin()->first, std::memory_order_relaxed);
  }

  Job take_job() {
    const std::lock_guard lock(mutex_);
    Job job = std::move(jobs_.extract(jobs_.begin()).mapped());
    first_priority_.store(jobs_.empty() ? no_job : jobs_.begin()->first, std::memory_order_relaxed);
    return job;
  }

  int threads_;
  /// Those that wait count too: they are about to take a core.
  std::atomic<int> runs_ = 0;
  std::mutex mutex_;
  /// By priority, and then in the order of their coming.
  std::multimap<int, Job, std::greater<>> jobs_;
  std::atomic<int> first_priority_ = no_job;
  tbb::task_arena for_stages_;
  /// Keeps a place for the calling thread. An arena starts no thread until it is used.
  mutable tbb::task_arena for_callers_;
  std::list<Binder> binders_;
};

class BlockingPool : public ComputePool {
 public:
  BlockingPool(int threads, std::vector<int> cores, std::shared_ptr<const ComputePool> helpers)
      : threads_(threads), cores_(std::move(cores)), helpers_(std::move(helpers)), side_(threads) {}

  int threads() const override { return threads_; }
  int parallelism() const override { return 1; }

  /// A stage that has cores of its own keeps to those.
  bool can_help() const override { return cores_.empty() && helpers_->can_help(); }

  void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const override {
    helpers_->for_each(count, body);
  }

  void enqueue(std::function<void()> work, std::function<void()> done, int priority) override {
    auto both = [this, work = std::move(work), done = std::move(done)] {
      execute(work);
      done();
    };
    side_.post(std::move(both), priority);
  }

  /// Its one stage hands it no more than it has threads for.
  bool has_only_lower_than(int /*priority*/) const override { return false; }

  void execute(const std::function<void()>& work) override {
    const Binding binding(cores_);
    work();
  }

 private:
  int threads_;
  std::vector<int> cores_;
  std::shared_ptr<const ComputePool> helpers_;
  TaskQueue side_;
};

/// Has TBB start its workers now. It would start them when there is work, and end the process if
/// one could not. Where some are busy with other pipelines, it gives up waiting for those.
void start_workers(int count) {
  struct Roll {
    std::mutex mutex;
    std::condition_variable changed;
    int present = 0;
  };
  const auto roll = std::make_shared<Roll>();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
  const auto wait_for_all = [=](int arrivals) {
    std::unique_lock lock(roll->mutex);
    roll->present += arrivals;
    if (roll->present == count) {
      roll->changed.notify_all();
    }
    roll->changed.wait_until(lock, deadline, [&] { return roll->present == count; });
  };
  tbb::task_arena arena(count, 0);
  for (int worker = 0; worker < count; ++worker) {
    arena.enqueue([=] { wait_for_all(1); });
  }
  wait_for_all(0);
}

/// The process's arenas.
class Arenas {
 public:
  /// Never destroyed, since a static pipeline may still be draining when statics are.
  static Arenas& all() {
    static auto* const arenas = new Arenas;
    return *arenas;
  }

  std::shared_ptr<ComputePool> unbound(int threads) {
    const std::lock_guard lock(mutex_);
    most_unbound_ = std::max({most_unbound_, threads, tbb::info::default_concurrency()});
    provide_workers();
    std::shared_ptr<ComputePool> pool = unbound_[threads].lock();
    if (!pool) {
      start_workers_for(threads);
      unbound_[threads] = pool = std::make_shared<Arena>(threads, std::vector<int>());
    }
    return pool;
  }

  /// Kept for good: a worker that outstayed the arena's observer would remain bound.
  std::shared_ptr<ComputePool> bound(const std::set<int>& cores) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<ComputePool>& pool = bound_[cores];
    if (!pool) {
      all_bound_ += static_cast<int>(cores.size());
      provide_workers();
      start_workers_for(0);
      pool = std::make_shared<Arena>(cores.size(), std::vector(cores.begin(), cores.end()));
    }
    return pool;
  }

 private:
  /// TBB counts on a calling thread, and so starts one worker too few for enqueued work. Where the
  /// application has set a lower limit of its own, that one holds.
  void provide_workers() {
    if (most_unbound_ + all_bound_ > workers_) {
      workers_ = most_unbound_ + all_bound_;
      limit_ = std::make_unique<tbb::global_control>(tbb::global_control::max_allowed_parallelism,
                                                     workers_ + 1);
    }
  }

  /// For the arenas that there are, and a new one of that many threads. TBB never ends a worker.
  void start_workers_for(int threads) {
    int wanted = threads + all_bound_;
    for (const auto& [size, arena] : unbound_) {
      wanted += arena.expired() ? 0 : size;
    }
    const auto allowed =
        tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
    wanted = std::clamp(static_cast<int>(allowed) - 1, 1, wanted);
    if (wanted > started_) {
      const auto room = make_room_for_threads(wanted - started_);
      start_workers(wanted);
      started_ = wanted;
    }
  }

  std::mutex mutex_;
  std::map<int, std::weak_ptr<ComputePool>> unbound_;
  std::map<std::set<int>, std::shared_ptr<ComputePool>> bound_;
  int most_unbound_ = 0;
  int all_bound_ = 0;
  int workers_ = 0;
  int started_ = 0;
  std::unique_ptr<tbb::global_control> limit_;
};

}  // namespace

std::shared_ptr<ComputePool> ComputePool::shared(int threads) {
  return Arenas::all().unbound(threads);
}

std::shared_ptr<ComputePool> ComputePool::of(const Scheduling& scheduling,
                                             std::shared_ptr<ComputePool> usual) {
  if (scheduling.execution == Execution::Blocking) {
    const auto wanted = static_cast<int>(scheduling.concurrency);
    return std::make_shared<BlockingPool>(wanted > 0 ? wanted : limits::threads, scheduling.cores,
                                          std::move(usual));
  }
  if (scheduling.cores.empty()) {
    return usual;
  }
  return Arenas::all().bound({scheduling.cores.begin(), scheduling.cores.end()});
}

int ComputePool::available_cores() {
  return std::min(tbb::info::default_concurrency(),
                  read_group_limits().cores.value_or(limits::threads));
}

}  // namespace stagewise
