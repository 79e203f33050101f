#include "actors/compute_pool.hpp"

#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>
#include <tbb/task_scheduler_observer.h>

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include "actors/affinity.hpp"
#include "actors/side_threads.hpp"
#include "graph/at_exit.hpp"
#include "graph/limits.hpp"

namespace stagewise {
namespace {

/// Binds each thread to some cores while it is in an arena.
class Binder : public tbb::task_scheduler_observer {
 public:
  Binder(tbb::task_arena& arena, std::vector<int> cores)
      : task_scheduler_observer(arena), cores_(std::move(cores)) {
    observe(true);
  }
  Binder(const Binder&) = delete;
  Binder& operator=(const Binder&) = delete;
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
    return (threads_ + runs - 1) / runs;
  }

  void enqueue(std::function<void()> work, std::function<void()> done) override {
    ++runs_;
    for_stages_.enqueue([this, work = std::move(work), done = std::move(done)] {
      work();
      --runs_;
      done();
    });
  }

  void execute(const std::function<void()>& work) override {
    ++runs_;
    const AtExit done([this] { --runs_; });
    for_callers_.execute(work);
  }

 private:
  int threads_;
  /// Those that wait count too: they are about to take a core.
  std::atomic<int> runs_ = 0;
  tbb::task_arena for_stages_;
  /// Keeps a place for the calling thread. An arena starts no thread until it is used.
  tbb::task_arena for_callers_;
  std::list<Binder> binders_;
};

class BlockingPool : public ComputePool {
 public:
  BlockingPool(int threads, std::vector<int> cores)
      : threads_(threads), cores_(std::move(cores)), side_(threads) {}

  int threads() const override { return threads_; }
  int parallelism() const override { return 1; }

  void enqueue(std::function<void()> work, std::function<void()> done) override {
    side_.post([this, work = std::move(work), done = std::move(done)] {
      execute(work);
      done();
    });
  }

  void execute(const std::function<void()>& work) override {
    const Binding binding(cores_);
    work();
  }

 private:
  int threads_;
  std::vector<int> cores_;
  SideThreads side_;
};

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
    most_unbound_ = std::max({most_unbound_, threads, ComputePool::available_cores()});
    provide_workers();
    std::shared_ptr<ComputePool> pool = unbound_[threads].lock();
    if (!pool) {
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

  std::mutex mutex_;
  std::map<int, std::weak_ptr<ComputePool>> unbound_;
  std::map<std::set<int>, std::shared_ptr<ComputePool>> bound_;
  int most_unbound_ = 0;
  int all_bound_ = 0;
  int workers_ = 0;
  std::unique_ptr<tbb::global_control> limit_;
};

}  // namespace

std::shared_ptr<ComputePool> ComputePool::shared(int threads) {
  return Arenas::all().unbound(threads);
}

std::shared_ptr<ComputePool> ComputePool::of(const Scheduling& scheduling,
                                             std::shared_ptr<ComputePool> usual) {
  if (scheduling.venue == Venue::SideThreads) {
    const auto wanted = static_cast<int>(scheduling.concurrency);
    return std::make_shared<BlockingPool>(wanted > 0 ? wanted : limits::threads, scheduling.cores);
  }
  if (scheduling.cores.empty()) {
    return usual;
  }
  return Arenas::all().bound({scheduling.cores.begin(), scheduling.cores.end()});
}

int ComputePool::available_cores() {
  return tbb::info::default_concurrency();
}

}  // namespace stagewise
