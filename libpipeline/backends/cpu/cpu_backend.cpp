#include "libpipeline/backends/cpu/cpu_backend.hpp"

#include "graph/ops/paged_attention.hpp"
#include "graph/ops/registry.hpp"
#include "graph/partition/typical_shapes.hpp"
#include "graph/passes/passes.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/segments.hpp"
#include "libpipeline/backends/cpu/simd/processor.hpp"
#include "libpipeline/backends/specialised.hpp"

namespace stagewise {
namespace cpu {
namespace {

// One core of a recent x86 processor. Cuts depend only on the ratios between these.
constexpr double multiplies_per_second = 45e9;
constexpr double bytes_per_second = 30e9;
constexpr double seconds_per_kernel = 1e-6;
/// A guess, for backends that borrow these estimates and have operators that we lack.
constexpr double seconds_per_foreign_kernel = 1e-4;

double bytes_of(const Fact& fact) {
  return static_cast<double>(element_count(*fact.shape) * size_of(fact.type));
}

/// A fused kernel costs its products' arithmetic, and the traffic at its two ends.
double estimate_seconds(const Graph& graph, const std::vector<OperationIndex>& group,
                        const Facts& typical) {
  const Operation& head = graph.operations[group.front()];
  const Operator* const known = find_operator(head);
  if (known == nullptr) {
    return seconds_per_foreign_kernel;
  }
  const Operator& rules = *known;
  if (rules.data_use != DataUse::Reads) {
    return seconds_per_kernel;
  }
  double bytes = 0;
  for (const OperandIndex input : head.reads()) {
    // Of a table such as an embedding, only a little is read.
    const bool is_table = graph.constant(input) != nullptr && !rules.multiplies;
    bytes += is_table ? 0 : bytes_of(typical[input]);
  }
  for (const OperandIndex output : graph.operations[group.back()].outputs) {
    bytes += bytes_of(typical[output]);
  }
  const double multiplies = flops_of(graph, group, typical) / 2;
  // A loop is counted once, and a branch as if it were always taken.
  double in_bodies = 0;
  for (const auto& [attribute, body] : head.bodies()) {
    const Facts inner = typical_facts(*body);
    for (const OperationIndex operation : body->operations.indices()) {
      in_bodies += estimate_seconds(*body, {operation}, inner);
    }
  }
  return seconds_per_kernel + bytes / bytes_per_second + multiplies / multiplies_per_second +
         in_bodies;
}

class CpuBackend : public Backend {
 public:
  std::string name() const override { return "cpu"; }
  Traits traits() const override { return {.prefers_float32 = true}; }
  std::string start() const override { return instruction_sets(); }

  std::optional<std::string> decline(const Graph& /*graph*/,
                                     const Operation& operation) const override {
    if (find_operator(operation) == nullptr) {
      return describe_missing_operator(operation);
    }
    return std::nullopt;
  }

  std::vector<FusionGroup> fusion_groups(const Graph& graph, const Facts& typical) const override {
    const ShapeFlow flow(graph);
    std::vector<FusionGroup> groups;
    for (const Match& match : match_kernels(graph, flow)) {
      groups.push_back({match.operations, estimate_seconds(graph, match.operations, typical)});
    }
    for (const OperationIndex operation : graph.operations.indices()) {
      if (flow.includes(operation)) {
        groups.push_back({{operation}, 0});
      } else if (graph.operations[operation].is_break ||
                 find_operator(graph.operations[operation]) == nullptr) {
        groups.push_back({{operation}, estimate_seconds(graph, {operation}, typical)});
      }
    }
    return groups;
  }

  std::int64_t derived_bytes(const Graph& graph, const Operation& operation,
                             const Tuning& tuning) const override {
    std::int64_t bytes = transformed_bytes(Call(operation, graph.facts), tuning);
    if (operation.is(paged_attention_type) && graph.facts[operation.outputs[0]].shape) {
      bytes += PagedAttention(Call(operation, graph.facts)).cache_bytes();
    }
    for (const auto& [attribute, body] : operation.bodies()) {
      for (const Operation& inner : body->operations) {
        bytes += derived_bytes(*body, inner, tuning);
      }
    }
    return bytes;
  }

  std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& outputs,
                                         const Tuning& tuning) const override {
    Compilation compilation{workspaces_, tuning};
    widen_halves(graph);  // It is left to do where the plan has other backends too.
    return compile_graph(std::move(graph), outputs, compilation);
  }

 private:
  std::shared_ptr<Workspaces> workspaces_ = std::make_shared<Workspaces>();
};

}  // namespace
}  // namespace cpu

double estimate_cpu_seconds(const Graph& graph, const std::vector<OperationIndex>& group,
                            const Facts& typical) {
  return cpu::estimate_seconds(graph, group, typical);
}

std::shared_ptr<const Backend> make_cpu_backend() {
  cpu::limit_instruction_sets();
  return std::make_shared<cpu::CpuBackend>();
}

}  // namespace stagewise
