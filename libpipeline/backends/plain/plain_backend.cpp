#include "libpipeline/backends/plain/plain_backend.hpp"

#include "graph/ops/inference.hpp"
#include "graph/ops/registry.hpp"
#include "graph/partition/placement.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

class PlainProgram : public Program {
 public:
  explicit PlainProgram(Graph graph) : graph_(std::move(graph)) {}

  std::vector<Value> run(const std::vector<Value>& values,
                         const RunContext& /*context*/) const override {
    const auto inputs =
        mapped(values, [&](const Value& value) { return to_row_major(std::get<Tensor>(value)); });
    return mapped<Value>(evaluate_graph(graph_, inputs), &Tensor::clone);
  }

 private:
  Graph graph_;
};

class PlainBackend : public Backend {
 public:
  std::string name() const override { return "plain"; }
  Traits traits() const override { return {.prefers_float32 = true}; }

  std::optional<std::string> decline(const Graph& /*graph*/,
                                     const Operation& operation) const override {
    return find_operator(operation) == nullptr ? std::optional(describe_missing_operator(operation))
                                               : std::nullopt;
  }

  std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& /*outputs*/,
                                         const Tuning& /*tuning*/) const override {
    return std::make_shared<PlainProgram>(std::move(graph));
  }

  std::vector<FusionGroup> fusion_groups(const Graph& graph,
                                         const Facts& /*typical*/) const override {
    return unfused_groups(graph);
  }
};

}  // namespace

Preferences plainly(Backends& backends) {
  backends.back() = make_plain_backend();
  Preferences preferences{{backends.back()->name()}};
  for (std::size_t other = 0; other + 1 < backends.size(); ++other) {
    preferences.order.push_back(backends[other]->name());
  }
  return preferences;
}

std::shared_ptr<const Backend> make_plain_backend() {
  return std::make_shared<PlainBackend>();
}

}  // namespace stagewise
