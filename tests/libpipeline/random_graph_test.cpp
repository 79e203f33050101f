// Fusion, layouts, reused memory and cuts meet in more ways than anyone can list.

#include <random>

#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/compile/measured_row.hpp"
#include "libpipeline/planning/planning.hpp"
#include "tests/libpipeline/report/layers.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/exhaustive.hpp"
#include "tests/support/farm.hpp"
#include "tests/support/random_model.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

/// A sanitized build is some twenty times slower.
constexpr unsigned trials(unsigned usual) {
  return is_sanitized ? usual / 5 : usual;
}

TEST_CASE("random graphs give the plain evaluation's results in every way") {
  for (unsigned seed = 0; seed < trials(400); ++seed) {
    INFO("seed ", seed);
    check_all_ways(RandomModel(seed).model());
  }
}

TEST_CASE("so they do for random shapes, cuts, threads and executors, here and on workers") {
  const Farm farm(3, Farm::Wiring::Loopback, {"--cache-size", "256KiB"});
  for (unsigned seed = 1000; seed < 1000 + trials(300); ++seed) {
    std::mt19937 engine(seed);
    const auto below = [&](std::size_t end) { return static_cast<int>(engine() % end); };
    const RandomModel random(seed, 1 + below(below(4) == 0 ? 18 : 7));
    const Sketch& model = random.model();
    Options way{.stages = below(6),
                .threads = 1 + below(5),
                .in_flight = below(4),
                .low_memory = below(4) == 0};
    const Graph graph = model.simplified();
    for (const Operation& operation : graph.operations) {
      if (below(8) == 0 && !graph.facts[operation.outputs[0]].follows_shapes) {
        way.cuts.push_back(graph.names[operation.outputs[0]]);
      }
    }
    if (const int kind = below(3); kind == 0) {
      way.executor = ExecutorKind::Linear;
    } else if (kind == 1) {
      way = farm.options(way);
      way.workers.resize(1 + below(farm.size()));
    }
    INFO("seed ", seed, ": ", describe(way), ", cuts ", quote_all(way.cuts));
    check_ways(model, {random.request(1 + below(4)), random.request(1 + below(4)), model.request},
               {way});
  }
}

TEST_CASE("every layer of a random graph is in exactly one node, or listed as optimised out") {
  for (unsigned seed = 0; seed < trials(60); ++seed) {
    INFO("seed ", seed);
    const Sketch model = RandomModel(seed).model();
    const Folder folder;
    Pipeline pipeline = load(model.save(folder / "model.onnx"), {.stages = 3});
    pipeline.start_profiling();
    CHECK_RIGHT(pipeline.run(model.request), model.expected());
    std::multiset<std::string> layers;
    for (const Operation& operation : model.graph.operations) {
      layers.insert(operation.name);
    }
    CHECK(accounted_layers(pipeline.report()) == layers);
  }
}

TEST_CASE("for a random graph the planner finds the best plan, and that runs and exports right") {
  const Backends backends{make_cpu_backend()};
  for (unsigned seed = 0; seed < trials(40); ++seed) {
    INFO("seed ", seed);
    const Sketch model = RandomModel(seed).model();
    const Graph graph = model.simplified();
    std::mt19937 engine(seed);
    Measurements measured;
    measured.seconds.resize(1);
    for (const std::string& name : graph.names) {
      measured.seconds[0][name] = 1e-4 * static_cast<double>(engine() % 20);
      measured.bytes[name] = 1e4 * static_cast<double>(engine() % 20);
    }
    const MeasuredRow row = measured_row(
        graph, make_row(graph, place(graph, backends).placement, {}), backends, measured);
    Cluster cluster = equal_hosts(3, usual_host(1, 1));
    cluster.hosts[1].speeds = {2};
    cluster.hosts[2].bandwidth *= 10;
    cluster.caller_bandwidth = unlimited;
    const std::size_t stages = std::min<std::size_t>(seed % 4, row.units.size());

    const Folder folder;
    const auto file = model.save(folder / "model.onnx");
    const SavedPlan plan =
        measured_plan(file, {.cuts = {stages}}, backends, measured, {.cluster = cluster});
    CHECK_EQ(1 / plan.prediction->throughput,
             exactly(best_by_trying_all(row, cluster.hosts, {.stages = stages}).period));

    write_plan(folder / "plan.json", plan);
    Pipeline planned = load(file, {.plan = folder / "plan.json"});
    CHECK_EQ(planned.plan().stages.size(), plan.stages.size());
    CHECK_RIGHT(planned.run(model.request), model.expected());
    export_stages(file, plan.cutting(), backends, folder.path());
    CHECK_RIGHT(load(folder / "pipeline.yaml").run(model.request), model.expected());
  }
}

}  // namespace
}  // namespace stagewise::test
