#include "libpipeline/remote/machine.hpp"

#include <chrono>
#include <fstream>

#include "graph/onnx/reader.hpp"
#include "graph/passes/passes.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/compose/definition.hpp"

namespace stagewise {
namespace {

class OneThread : public RunContext {
 public:
  int parallelism() const override { return 1; }
};

/// The number after `key` in a file of such pairs, or with no key the file's first.
std::optional<std::int64_t> number_in(const std::filesystem::path& file,
                                      std::string_view key = "") {
  std::ifstream text(file);
  for (std::string word; !key.empty() && word != key && text >> word;) {
  }
  std::int64_t number = 0;
  return text >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

double measure_gflops() {
  constexpr std::int64_t side = 192;
  const Tensor ones = Tensor::of({side, side}, std::vector(side * side, 1.0F));
  Graph graph = to_model({.inputs = {{"a", ElementType::Float32, ones.shape()}},
                          .weights = {{"b", ones}},
                          .nodes = {{"MatMul", {"a", "b"}, {"c"}}},
                          .outputs = {"c"}})
                    .graph;
  simplify(graph);
  const auto program = make_cpu_backend()->compile(std::move(graph), {PortUse::Internal}, {});
  // The best of many short runs is one that nothing else has interrupted.
  std::chrono::duration<double> best = std::chrono::hours(1);
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  do {
    const auto start = std::chrono::steady_clock::now();
    program->run({ones}, OneThread());
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  } while (std::chrono::steady_clock::now() < end);
  return 2e-9 * side * side * side / best.count();
}

std::int64_t free_memory() {
  constexpr std::int64_t unknown = std::int64_t{1} << 40;
  std::int64_t bytes = 1024 * number_in("/proc/meminfo", "MemAvailable:").value_or(unknown);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (std::filesystem::path group = line.starts_with("0::/") ? line.substr(3) : "";
         !group.empty(); group = group == "/" ? "" : group.parent_path()) {
      const std::filesystem::path folder = "/sys/fs/cgroup" / group.relative_path();
      if (const auto limit = number_in(folder / "memory.max")) {
        bytes = std::min(bytes, *limit - number_in(folder / "memory.stat", "anon").value_or(0));
      }
    }
  }
  return bytes;
}

}  // namespace stagewise
