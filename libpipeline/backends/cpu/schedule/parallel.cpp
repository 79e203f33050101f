#include "libpipeline/backends/cpu/schedule/parallel.hpp"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <atomic>

namespace stagewise::cpu {
namespace {

struct alignas(64) Share {
  std::atomic<std::int64_t> taken = 0;
};

}  // namespace

void run_in_parts(std::int64_t count, std::int64_t threads, std::int64_t parts_each,
                  const RangeBody& body) {
  std::vector<Share> shares(threads);
  const std::int64_t parts = threads * parts_each;
  const auto join_in = [&](std::int64_t /*task*/) {
    const std::int64_t own = tbb::this_task_arena::current_thread_index();
    for (std::int64_t visited = 0; visited < threads; ++visited) {
      const std::int64_t share = (own + visited) % threads;
      for (std::int64_t next = 0; (next = shares[share].taken++) < parts_each;) {
        const std::int64_t part = share * parts_each + next;
        body(count * part / parts, count * (part + 1) / parts);
      }
    }
  };
  // Isolated, or this thread might take up another request's whole stage while it waits.
  tbb::this_task_arena::isolate(
      [&] { tbb::parallel_for(std::int64_t{0}, threads, join_in, tbb::simple_partitioner()); });
}

}  // namespace stagewise::cpu
