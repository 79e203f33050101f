#include "tests/support/backends.hpp"

#include <fmt/format.h>

#include <random>
#include <set>

#include "graph/partition/placement.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/random_model.hpp"

namespace stagewise::test {
namespace {

CustomBackend make_mirror(const Settings& settings) {
  const auto decline = [settings](const OperatorGraph& graph) -> std::optional<std::string> {
    const std::string& type = graph.nodes.at(0).type;
    return settings.contains("declines") && settings.at("declines") == type ? std::optional(type)
                                                                            : std::nullopt;
  };
  const auto compile = [](const OperatorGraph& graph, Precision) -> Function {
    const auto inner = std::make_shared<Pipeline>(load(
        write_file(Folder() / "part.onnx", to_onnx(graph)), {.executor = ExecutorKind::Linear}));
    return [inner](const Tensors& inputs) { return inner->run(inputs); };
  };
  return {"Stagewise itself", decline, compile};
}

/// For each stage, those that feed it.
std::vector<std::set<std::size_t>> feeders_of(const PlanInfo& plan) {
  std::vector<std::set<std::size_t>> feeders(plan.stages.size());
  for (std::size_t reader = 0; reader < feeders.size(); ++reader) {
    for (const std::string& name : plan.stages[reader].inputs) {
      for (std::size_t maker = 0; maker < feeders.size() && !plan.inputs.contains(name); ++maker) {
        if (std::ranges::count(plan.stages[maker].outputs, name) > 0) {
          feeders[reader].insert(maker);
        }
      }
    }
  }
  return feeders;
}

void check_merged_and_acyclic(const PlanInfo& plan) {
  const auto feeders = feeders_of(plan);
  std::vector<std::set<std::size_t>> ancestors = feeders;
  for (std::size_t stage = 0; stage < feeders.size(); ++stage) {
    std::set<std::size_t> indirect;
    for (const std::size_t feeder : feeders[stage]) {
      REQUIRE_LT(feeder, stage);
      indirect.insert(ancestors[feeder].begin(), ancestors[feeder].end());
    }
    for (const std::size_t feeder : feeders[stage]) {
      CHECK(
          (plan.stages[feeder].backend != plan.stages[stage].backend || indirect.contains(feeder)));
    }
    ancestors[stage].merge(indirect);
  }
}

}  // namespace

std::optional<std::string> backend_under_test() {
  const char* const variable = std::getenv("STAGEWISE_TEST_BACKEND");
  std::string name = variable != nullptr ? variable : "cpu";
  try {
    require_start(*make_backend(name));
    return name;
  } catch (const Error& error) {
    if (const char* const needed = std::getenv("STAGEWISE_TEST_BACKEND_MUST_START");
        needed == nullptr || std::string_view(needed) != "OFF") {
      FAIL(std::string(error.what()));
    }
    MESSAGE("skipped: there is no backend to test, since ", std::string(error.what()));
    return std::nullopt;
  }
}

std::string mirror_backend() {
  static const std::string name = (add_backend("mirror", make_mirror), "mirror");
  return name;
}

Pipeline load_sketch(const Sketch& model, const Options& options) {
  return load(model.save(Folder() / "model.onnx"), options);
}

CompiledPlan compile_graph(Graph graph, const Backends& backends, const CutOptions& cuts,
                           const Build& build) {
  Partition partition = make_plan(std::move(graph), backends, cuts);
  CompiledPlan compiled{partition.plan};
  for (const SubgraphIndex stage : partition.graphs.indices()) {
    const auto& backend = backend_called(backends, compiled.plan.subgraphs[stage].backend);
    const std::vector<PortUse> uses = fit_to_backend(compiled.plan, stage, *backend);
    compiled.programs.add(
        build({StageSource::Kernels{backend->name(), partition.graphs[stage], uses}, backend}));
  }
  return compiled;
}

std::string stages_of(const Pipeline& pipeline) {
  std::vector<std::string> stages;
  for (const StageInfo& stage : pipeline.plan().stages) {
    stages.push_back(fmt::format("{}:{}", stage.backend, fmt::join(stage.nodes, ",")));
  }
  return fmt::format("{}", fmt::join(stages, " "));
}

std::vector<std::vector<std::string>> nodes_of(const Pipeline& pipeline) {
  std::vector<std::vector<std::string>> stages;
  for (const StageInfo& stage : pipeline.plan().stages) {
    stages.push_back(stage.nodes);
  }
  return stages;
}

void check_random_placements(const std::vector<std::string>& backends, unsigned graphs) {
  const Backends made = backends_for({.preferences = {backends}});
  for (unsigned seed = 0; seed < graphs; ++seed) {
    const Sketch model = RandomModel(seed).model();
    const Graph graph = model.simplified();
    std::mt19937 engine(seed);
    Options options{.stages = seed % 3 == 0 ? 3 : 0,
                    .executor = seed % 4 == 1 ? ExecutorKind::Linear : ExecutorKind::Dataflow};
    for (const Operation& operation : graph.operations) {
      const std::string& name = backends[engine() % backends.size()];
      if (!refusal(*backend_called(made, name), graph, operation)) {
        options.place[operation.name] = name;
      }
    }
    INFO("seed ", seed);
    Pipeline pipeline = load_sketch(model, options);
    INFO(stages_of(pipeline));
    for (const StageInfo& stage : pipeline.plan().stages) {
      for (const std::string& node : stage.nodes) {
        CHECK_EQ(stage.backend, options.place.contains(node) ? options.place.at(node) : "cpu");
      }
    }
    if (options.stages == 0) {
      check_merged_and_acyclic(pipeline.plan());
    }
    for (int run = 0; run < 3; ++run) {
      CHECK_RIGHT(pipeline.run(model.request), model.expected());
    }
  }
}

}  // namespace stagewise::test
