// What a report holds. Its files are tested through the program.

#include "graph/base/text.hpp"
#include "libpipeline/report/assemble.hpp"
#include "tests/libpipeline/compose/modules.hpp"
#include "tests/libpipeline/report/layers.hpp"
#include "tests/support/control_flow.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/process.hpp"

namespace stagewise::test {
namespace {

using Names = std::vector<std::string>;

Report profiled(const Sketch& model, const Options& options, const std::vector<Tensors>& requests) {
  const Folder folder;
  Pipeline pipeline = load(model.save(folder / "model.onnx"), options);
  pipeline.run(requests[0]);
  pipeline.start_profiling();
  for (const Tensors& request : requests) {
    pipeline.run(request);
  }
  pipeline.stop_profiling();
  pipeline.run(requests[0]);
  return pipeline.report();
}

/// "from>to" for each edge, by the nodes' names, with nothing for the caller.
std::multiset<std::string> edges_of(const Report& report) {
  const auto name = [&](std::optional<std::size_t> node) {
    return node ? report.nodes[*node].name : "";
  };
  std::multiset<std::string> edges;
  for (const Report::Edge& edge : report.edges) {
    edges.insert(name(edge.from) + '>' + name(edge.to));
  }
  return edges;
}

const Report::Node& node_named(const Report& report, const std::string& name) {
  const auto found = std::ranges::find(report.nodes, name, &Report::Node::name);
  REQUIRE(found != report.nodes.end());
  return *found;
}

Sketch small_network() {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 4, 6, 6}, 1), Shape{free_size, 4, 6, 6});
  const auto weights = model.named("folded", "Neg", {model.weights({8, 4, 1, 1})});
  const auto relu = model.named("relu", "Relu", {model.named("conv", "Conv", {x, weights})});
  model.named("dead", "Exp", {relu});
  const auto same = model.named("view", "Reshape", {relu, model.named("sizes", "Shape", {relu})});
  model.output(model.named("y", "Atan", {same}));
  return model;
}

TEST_CASE("a node gives its layers, kernel, stage, outputs, calls and work") {
  const Sketch model = small_network();
  for (const ExecutorKind executor : both_executors) {
    const Report report =
        profiled(model, {.cuts = {"relu"}, .executor = executor}, {model.request, model.request});
    REQUIRE_EQ(report.nodes.size(), 3);
    const Report::Node& conv = report.nodes[0];
    CHECK(conv.original_names == Names{"conv", "relu"});
    CHECK(conv.original_types == Names{"Conv", "Relu"});
    CHECK_EQ(conv.implementation, "conv");
    CHECK_EQ(conv.calls, 2);
    CHECK_GT(conv.seconds, 0);
    CHECK_EQ(conv.flops, 2 * (2 * 4 * 8 * 36));
    CHECK_EQ(conv.outputs[0].layout, "channels_last");
    CHECK(conv.outputs[0].shape == Shape{1, 8, 6, 6});
    CHECK_EQ(report.nodes[1].implementation, "view");
    CHECK_EQ(report.nodes[1].seconds, 0);
    CHECK_EQ(report.nodes[2].implementation, "plain");
    CHECK_EQ(report.nodes[2].stage, 1);

    CHECK(edges_of(report) == std::multiset<std::string>{">conv", "conv>view", "view>y", "y>"});
    CHECK_EQ(report.edges[0].value.bytes, 4 * 4 * 36);
    const auto moved = std::ranges::find(report.transfers, "relu",
                                         [](const auto& transfer) { return transfer.value.name; });
    REQUIRE(moved != report.transfers.end());
    CHECK_EQ(moved->value.bytes, 4 * 8 * 36);
    CHECK_EQ(moved->count, 2);

    std::map<std::string, std::string> reasons;
    for (const Report::RemovedLayer& layer : report.optimised_out) {
      reasons[layer.name] = layer.reason;
    }
    CHECK(reasons ==
          decltype(reasons){{"dead", "unused"}, {"folded", "constant"}, {"sizes", "shape"}});
    CHECK_EQ(report.stages[0].weight_bytes, 4 * 8 * 4);
    CHECK_GT(report.stages[0].scratch_bytes, 0);
    CHECK_EQ(report.verdict.requests, 2);
    CHECK_EQ(report.runs.size(), 4);
    CHECK_EQ(report.title, "model.onnx");
  }
}

TEST_CASE("the nodes of bodies count their own calls, and one that never ran says so") {
  const auto trips = [](std::int64_t number) {
    return Tensors{{"x", floats({1})}, {"n", count(number)}};
  };
  const Report report = profiled(growing_loop(), {}, {trips(3), trips(2)});
  std::map<std::string, std::uint64_t> calls;
  for (const Report::Node& node : report.nodes) {
    calls[node.original_types[0] + " in " + node.within] = node.calls;
  }
  CHECK_EQ(calls.at("Loop in "), 2);
  CHECK_EQ(calls.at("If in all/body"), 5);
  CHECK_EQ(calls.at("Concat in all/body"), 5);
  for (const Report::Edge& edge : report.edges) {
    CHECK((!edge.from || !edge.to || *edge.from < *edge.to));
  }

  const Report idle = profiled(growing_loop(), {}, {trips(0)});
  CHECK_EQ(node_named(idle, "all").calls, 1);
  CHECK_EQ(idle.nodes[1].within, "all/body");
  CHECK_EQ(idle.nodes[1].calls, 0);
  CHECK_FALSE(idle.nodes[1].outputs[0].shape.has_value());
}

TEST_CASE("both branches of an If on a constant are accounted for") {
  Sketch model;
  model.input("x", floats({1}));
  Body yes("yes.");
  Body no("no.");
  model.output(
      model.named("y", "If", {model.constant(flag(true))},
                  {{"then_branch", yes.giving({yes.named("taken", "Neg", {yes.outer("x")})})},
                   {"else_branch", no.giving({no.named("left", "Abs", {no.outer("x")})})}}));
  const Report report = profiled(model, {}, {model.request});
  CHECK(accounted_layers(report) == std::multiset<std::string>{"left", "taken", "y"});
  CHECK_EQ(report.optimised_out.at(0).name, "left");
}

TEST_CASE("a composition is one graph, whose counts carry on over new weights but not to a clone") {
  Pipeline pipeline = chain({affine(2, 1), identity()}).parameters("group", "m0").build();
  CHECK_EQ(pipeline.report().nodes.at(0).calls, 0);
  pipeline.start_profiling();
  pipeline.run(request_of(1));
  pipeline.set_params("group", {{"factor", floats({3})}});
  pipeline.run(request_of(1));
  pipeline.clone().run(request_of(1));
  CHECK_REFUSED(pipeline.run({}), "missing");

  const Report report = pipeline.report();
  REQUIRE_EQ(report.nodes.size(), 3);
  CHECK(report.nodes[0].name.starts_with("m0."));
  CHECK_EQ(report.nodes[2].name, "m1.call");
  CHECK_EQ(report.nodes[2].implementation, "function");
  CHECK_EQ(report.edges.size(), 4);
  for (const Report::Node& node : report.nodes) {
    CHECK_EQ(node.calls, 2);
  }
  CHECK_EQ(report.verdict.requests, 3);
  CHECK_EQ(report.verdict.failed, 1);
}

TEST_CASE("counters and reports can be read while a request is held, and show the overlap") {
  Hold hold(1);
  Pipeline pipeline = chain({identity(), hold.module()}).build({.threads = 2});
  pipeline.start_profiling();
  pipeline.submit(request_of(1));
  hold.wait_until_held();
  pipeline.submit(request_of(2));
  wait_until("both have passed the first stage",
             [&] { return pipeline.report().stages[0].requests >= 2; });
  CHECK_EQ(pipeline.stage_loads()[0].requests, 2);
  CHECK_EQ(pipeline.report().nodes[1].calls, 0);
  CHECK_EQ(pipeline.report().verdict.requests, 0);
  hold.release();
  pipeline.drain();

  const Report report = pipeline.report();
  REQUIRE_EQ(report.runs.size(), 4);
  // The second request passed the first stage while the first was in the second.
  CHECK_EQ(report.runs[1].request, 0);
  CHECK_EQ(report.runs[2].request, 1);
  CHECK_LT(report.runs[2].end, report.runs[1].end);
  CHECK_GE(report.runs[3].start, report.runs[1].end);
  CHECK_GT(pipeline.stage_loads()[1].waiting_seconds, 0);
}

TEST_CASE("a long run keeps its latest spans only, and counts all") {
  Pipeline pipeline = chain({affine(1, 0)}).build();
  pipeline.start_profiling();
  for (int request = 0; request < 12'000; ++request) {
    pipeline.submit(request_of(1));
  }
  pipeline.drain();
  const Report report = pipeline.report();
  CHECK_EQ(report.verdict.requests, 12'000);
  CHECK_EQ(report.nodes[0].calls, 12'000);
  CHECK_EQ(report.runs.size(), 10'000);
  CHECK_LT(report.requests.size(), 6'000);
  CHECK_EQ(report.requests.back().number, 11'999);
}

/// A second of two stages that were busy so long, of which the second has that concurrency.
Report::Verdict verdict_of(double first, double second, std::size_t concurrency, double in_flight) {
  const auto duration = [](double seconds) {
    return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  };
  Plan plan;
  plan.subgraphs.add({});
  plan.subgraphs[plan.subgraphs.add({})].scheduling.concurrency = concurrency;
  Recording recording{.ended = 100, .in_flight = duration(in_flight)};
  recording.main.plan = std::make_shared<Plan>(plan);
  recording.first = Clock::time_point();
  recording.last = recording.first + duration(1);
  for (const double busy : {first, second}) {
    recording.main.stages.add({{100, duration(busy)}});
  }
  return assemble_report(recording, {.threads = 4, .in_flight = 8}, {}).verdict;
}

TEST_CASE("the verdict names what limits the rate") {
  const Report::Verdict serial = verdict_of(2, 0.95, 1, 8);
  CHECK_EQ(serial.throughput, 100);
  CHECK(serial.bottleneck == 1);
  CHECK_CONTAINS(serial.finding, "busy 95% of the time, with 1 run at once");
  CHECK_CONTAINS(serial.advice.at(0), "Raise its concurrency");

  const Report::Verdict busy = verdict_of(3, 0.8, 0, 8);
  CHECK(busy.bottleneck == 0);
  CHECK_CONTAINS(busy.finding, "the compute threads are busy 95%");
  CHECK_CONTAINS(verdict_of(0.5, 0.4, 0, 1).finding, "did not overlap");
  CHECK_CONTAINS(verdict_of(1, 0.5, 0, 2).advice.at(0), "waits for its caller");
  CHECK_CONTAINS(verdict_of(1, 0.5, 0, 8).advice.at(0), "Allow more requests");
  CHECK_CONTAINS(verdict_of(0.001, 0.001, 0, 8).advice.at(0), "fewer stages");
}

TEST_CASE("any bytes become legible text") {
  CHECK_EQ(legible("größe 名 😀"), "größe 名 😀");
  CHECK_EQ(legible("a\n\xff\xc0\xaf\xed\xa0\x80\xe5\x90"),
           R"(a\x0a\xff\xc0\xaf\xed\xa0\x80\xe5\x90)");
  CHECK_EQ(abridged("名名名名名名", 5), "名名…名名");
  UniqueNames names;
  CHECK(Names{names.take("a_2"), names.take("a"), names.take("a"), names.take("a_3")} ==
        Names{"a_2", "a", "a_3", "a_3_2"});
}

}  // namespace
}  // namespace stagewise::test
