#include "libpipeline/remote/machine.hpp"

#include <chrono>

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

}  // namespace stagewise
