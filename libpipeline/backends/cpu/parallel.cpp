#include "libpipeline/backends/cpu/parallel.hpp"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

namespace stagewise::cpu {

void run_in_parts(std::int64_t count, std::int64_t parts, const RangeBody& body) {
  const auto run_part = [&](std::int64_t part) {
    body(count * part / parts, count * (part + 1) / parts);
  };
  // Isolated, or this thread might take up another request's whole stage while it waits.
  tbb::this_task_arena::isolate(
      [&] { tbb::parallel_for(std::int64_t{0}, parts, run_part, tbb::simple_partitioner()); });
}

}  // namespace stagewise::cpu
