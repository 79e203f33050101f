#include "actors/compute_pool.hpp"

#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <atomic>
#include <map>
#include <mutex>

namespace stagewise {
namespace {

class Arena : public ComputePool {
 public:
  explicit Arena(int threads)
      : threads_(threads), for_stages_(threads, 0), for_callers_(threads, 1) {}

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
    const std::shared_ptr<void> at_exit(nullptr, [this](void*) { --runs_; });
    for_callers_.execute(work);
  }

 private:
  int threads_;
  /// Those that wait count too: they are about to take a core.
  std::atomic<int> runs_ = 0;
  tbb::task_arena for_stages_;
  /// Keeps a place for the calling thread. An arena starts no thread until it is used.
  tbb::task_arena for_callers_;
};

struct Pools {
  std::mutex mutex;
  std::map<int, std::weak_ptr<ComputePool>> by_threads;
  int workers = 0;
  std::unique_ptr<tbb::global_control> limit;
};

}  // namespace

std::shared_ptr<ComputePool> ComputePool::shared(int threads) {
  // Never destroyed, since a static pipeline may still be draining when statics are.
  static auto* const pools = new Pools;
  const std::lock_guard lock(pools->mutex);

  // TBB counts on a calling thread, and so starts one worker too few for enqueued work. Where the
  // application has set a lower limit of its own, that one holds.
  if (threads > pools->workers) {
    pools->workers = std::max(threads, available_cores());
    pools->limit = std::make_unique<tbb::global_control>(
        tbb::global_control::max_allowed_parallelism, pools->workers + 1);
  }
  std::shared_ptr<ComputePool> pool = pools->by_threads[threads].lock();
  if (!pool) {
    pools->by_threads[threads] = pool = std::make_shared<Arena>(threads);
  }
  return pool;
}

int ComputePool::available_cores() {
  return tbb::info::default_concurrency();
}

}  // namespace stagewise
