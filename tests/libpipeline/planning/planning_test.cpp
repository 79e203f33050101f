#include "libpipeline/planning/planning.hpp"

#include <stagewise/stagewise.hpp>

#include "graph/onnx/writer.hpp"
#include "libpipeline/api/load.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/backends/plain/plain_backend.hpp"
#include "libpipeline/io/bytes.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/control_flow.hpp"
#include "tests/support/exhaustive.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

using Names = std::vector<std::string>;
using Stages = std::vector<Names>;

/// Products a, b, c and d in a row, with 16 KiB of weights each.
struct FourLayers : Folder {
  FourLayers() {
    OperandIndex last = model.input("x", random_floats({1, 64}, 1));
    for (const char* const name : {"a", "b", "c", "d"}) {
      last = model.named(name, "MatMul", {last, model.weights({64, 64})});
    }
    model.output(last);
    model.save(file);
    measured.seconds = {{{"a", 0.001}, {"b", 0.001}, {"c", 0.001}, {"d", 0.003}}};
  }

  SavedPlan plan(const Target& target, std::size_t stages = 0) const {
    return measured_plan(file, {.cuts = {stages}}, backends, measured, target);
  }

  Cluster hosts(const std::string& text) const {
    return read_hosts(write_file(*this / "hosts.yaml", "stagewise: 1\n" + text), usual_host(1, 1),
                      {"cpu"});
  }

  Sketch model;
  std::filesystem::path file = *this / "model.onnx";
  Backends backends{make_cpu_backend()};
  Measurements measured;
};

Stages tensors_of(const SavedPlan& plan) {
  Stages stages;
  for (const SavedPlan::Stage& stage : plan.stages) {
    stages.push_back(stage.tensors);
  }
  return stages;
}

TEST_CASE(
    "on one machine the planner says that one stage is best, and balances any that are asked") {
  const FourLayers layers;
  const Target machine{usual_host(2, 1)};
  const SavedPlan whole = layers.plan(machine);
  CHECK(tensors_of(whole) == Stages{{"a", "b", "c", "d"}});
  CHECK_EQ(whole.prediction->throughput, exactly(2 / (0.006 + hop_seconds)));
  CHECK_CONTAINS(whole.prediction->notes.at(0),
                 "One stage, replicated on this machine's 2 threads");
  CHECK(tensors_of(layers.plan(machine, 2)) == Stages{{"a", "b", "c"}, {"d"}});
  CHECK_EQ(layers.plan(machine, 9).stages.size(), 4);
  CHECK(tensors_of(measured_plan(layers.file, {.cuts = {2, {"a"}}}, layers.backends,
                                 layers.measured, machine)) == Stages{{"a"}, {"b", "c", "d"}});
}

TEST_CASE("hosts get replicas while the model fits, and cuts once it does not") {
  const FourLayers layers;
  const SavedPlan roomy = layers.plan({.cluster = layers.hosts("hosts: {box: {count: 3}}")});
  CHECK(roomy.stages.at(0).hosts == Names{"box-1", "box-2", "box-3"});
  CHECK_CONTAINS(roomy.prediction->notes.at(0), "One stage, replicated on 3 hosts, is best");

  const Cluster tight =
      layers.hosts("hosts: {fast: {speed: 2, memory: 40 KiB}, slow: {memory: 40 KiB}}");
  const SavedPlan cut = layers.plan({.cluster = tight});
  CHECK(tensors_of(cut) == Stages{{"a", "b"}, {"c", "d"}});
  CHECK(cut.stages[1].hosts == Names{"fast"});
  CHECK_EQ(cut.stages[1].memory_bytes, 2 * 16384 + 2 * 256);
  CHECK_EQ(cut.prediction->throughput, exactly(1 / (0.002 + hop_seconds)));
  CHECK_CONTAINS(cut.prediction->notes.at(0), "no host can hold the whole model");

  CHECK_REFUSED(layers.plan({.cluster = layers.hosts("hosts: {one: {memory: 40 KiB}}")}),
                "does not fit these hosts: whole, it needs 64.5 KiB");
  CHECK_REFUSED(layers.plan({.cluster = tight}, 3), "3 stages need as many hosts");
}

TEST_CASE("a plan and a report count the weights that Winograd's algorithm keeps") {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 32, 30, 30}, 1));
  model.output(model.named("y", "Conv", {x, model.weights({32, 32, 3, 3})}));
  const Folder folder;
  const auto file = model.save(folder / "model.onnx");
  for (const bool low_memory : {false, true}) {
    const std::int64_t weights = 32 * 32 * 4 * (low_memory ? 9 : 9 + 36);
    const Measurements measured{.seconds = {{{"y", 0.001}}}, .tuning = {.low_memory = low_memory}};
    const SavedPlan plan =
        measured_plan(file, {}, {make_cpu_backend()}, measured, {usual_host(1, 1)});
    CHECK_EQ(plan.stages.at(0).memory_bytes, weights + 32 * 4 * (30 * 30 + 28 * 28));
    CHECK_EQ(load(file, {.low_memory = low_memory}).report().stages.at(0).weight_bytes, weights);
  }
}

TEST_CASE("slow links count, and so does the goal") {
  const FourLayers layers;
  const SavedPlan capped =
      layers.plan({.cluster = layers.hosts("hosts: {box: {count: 9}}\ncaller: {link: 64 kB/s}")});
  CHECK_EQ(capped.prediction->throughput, exactly(250));
  CHECK_EQ(capped.stages.at(0).hosts.size(), 2);
  CHECK_CONTAINS(capped.prediction->notes.at(1), "the caller's link");

  const Cluster mixed = layers.hosts("hosts: {far: {speed: 9, latency_ms: 50}, near: {}}");
  CHECK(layers.plan({.cluster = mixed}).stages.at(0).hosts == Names{"far", "near"});
  CHECK(layers.plan({.cluster = mixed, .goal = Goal::Latency}).stages.at(0).hosts == Names{"near"});
}

TEST_CASE("each stage goes to the backend that was faster on it") {
  FourLayers layers;
  layers.backends = {make_plain_backend(), make_cpu_backend()};
  layers.measured.seconds.push_back({{"a", 0.009}, {"b", 0.009}, {"c", 0.001}, {"d", 0.001}});
  const SavedPlan plan = layers.plan({.cluster = equal_hosts(2, usual_host(1, 2))});
  Pipeline pipeline = load_model(layers.file, layers.backends, {}, plan.cutting());
  CHECK(nodes_of(pipeline) == Stages{{"a", "b"}, {"c", "d"}});
  CHECK_EQ(pipeline.plan().stages[0].backend, "plain");
  CHECK_EQ(pipeline.plan().stages[1].backend, "cpu");
  CHECK_RIGHT(pipeline.run(layers.model.request), layers.model.expected());
  write_plan(layers / "plan.json", plan);
  CHECK_REFUSED(load(layers.file, {.plan = layers / "plan.json"}),
                R"(the backend "plain" cannot start)");
}

TEST_CASE("measuring gives a loop the time of its body, and tensors their real sizes") {
  const Folder folder;
  const auto file = growing_loop().save(folder / "model.onnx");
  const Backends backends{make_cpu_backend()};
  const Measurements measured = measure(file, {}, backends, {.threads = 2},
                                        {{{"x", floats({1, 2})}, {"n", count(4)}}}, 0.001);
  CHECK_EQ(measured.seconds.at(0).size(), 4);
  CHECK_GT(measured.seconds[0].at("all"), 0);
  CHECK_EQ(measured.bytes.at("x"), 8);
  CHECK_EQ(measured.bytes.at("all"), 32);
  CHECK(tensors_of(measured_plan(file, {}, backends, measured, {usual_host(2, 1)})) ==
        Stages{{"doubled"}, {"all"}, {"y", "trips"}});
}

TEST_CASE("an export takes the ranks that inference cannot tell from a run") {
  const Folder folder;
  const auto file = growing_loop().save(folder / "model.onnx");
  const Tensors request{{"x", floats({1, 2})}, {"n", count(3)}};
  Pipeline whole = load(file);
  whole.start_profiling();
  const Tensors expected = whole.run(request);
  const Backends backends{make_cpu_backend()};
  CHECK(export_stages(file, {}, backends, folder.path()) == Names{"all", "y"});
  CHECK(
      export_stages(file, {}, backends, folder.path(), {.observe = [&] { return whole.report(); }})
          .empty());
  CHECK(load(folder / "stage_2.onnx").inputs().at(0).shape == Shape{free_size});
  CHECK_RIGHT(load(folder / "pipeline.yaml").run(request), expected);
}

TEST_CASE("weights can be written beside a model, as an export's are when they are large") {
  const FourLayers layers;
  std::string weights;
  const auto append = [&](io::Bytes bytes) { weights += io::as_text(bytes); };
  const std::string model =
      encode_model(layers.model.graph, {.append_weights = append, .weights_file = "beside"});
  CHECK_LT(model.size(), 1024);
  write_file(layers / "beside", weights);
  CHECK_RIGHT(load(write_file(layers / "small.onnx", model)).run(layers.model.request),
              layers.model.expected());
}

TEST_CASE("a file of hosts reads rates as people write them, and its errors give the line") {
  const FourLayers layers;
  for (const std::string link :
       {"8 Gbit/s", "8Gbps", "1 GB/s", "8000 Mb/s", "1000.0MB/s", "8 gbit"}) {
    CHECK_EQ(layers.hosts("hosts: {a: {link: " + link + "}}").hosts.at(0).bandwidth, 1e9);
  }
  const std::map<std::string, std::string> causes{
      {"hosts:\n  a: {link: 10}", "line 3: link: \"10\" is not a rate"},
      {"hosts:\n  a: {sped: 2}", "sped"},
      {"hosts:\n  a: {speed: 0}", "line 3"},
      {"hosts:\n  a: {memory: lots}", "is not a size"},
      {"hosts:\n  a: {backends: [cuda]}", "is not one of \"cpu\""},
      {"hosts:\n  a: {count: 2}\n  a-1: {}", "two hosts are called"},
      {"hosts:\n  a: {count: 2000000000}", "1 to 256 hosts"},
      {"hosts:", "there are no hosts"}};
  for (const auto& cause : causes) {
    CHECK_REFUSED(layers.hosts(cause.first), cause.second);
  }
}

/// As format version 1 has it. Later releases must still read this.
std::string first_version(const std::filesystem::path& model, const std::string& first_stage) {
  return R"({"format": "stagewise plan", "version": 1, "model": {"name": "m", "xxh3": ")" +
         hash_of_model(model) + R"("}, "inputs": [], "outputs": ["c"], "stages": [
      {"backend": "cpu", "time_ms": 1, "hosts": [], "memory_bytes": 0, "tensors": [)" +
         first_stage + R"(]},
      {"backend": "cpu", "time_ms": 3, "hosts": [], "memory_bytes": 0, "tensors": ["b"]}]})";
}

TEST_CASE("a saved plan gives the part and the cuts, whatever it leaves out or puts too early") {
  const FourLayers layers;
  for (const char* const first_stage : {R"("a")", R"("gone")", R"("a", "c")"}) {
    const auto plan =
        write_file(layers / "plan.json", "\xef\xbb\xbf" + first_version(layers.file, first_stage));
    Pipeline pipeline = load(layers.file, {.plan = plan});
    CHECK(nodes_of(pipeline) == Stages{{"a"}, {"b", "c"}});
    CHECK_EQ(pipeline.plan().stages[1].estimated_share, exactly(0.75));

    pipeline.save(layers / "saved.yaml");
    Pipeline again = load(layers / "saved.yaml");
    CHECK(nodes_of(again) == Stages{{"model.a"}, {"model.b", "model.c"}});
    CHECK_RIGHT(again.run(layers.model.request), pipeline.run(layers.model.request));
  }
}

TEST_CASE("a plan is refused for another model, with other cuts, and when it is damaged") {
  FourLayers layers;
  const std::string text = first_version(layers.file, R"("a")");
  const auto load_with = [&](const std::string& contents, int stages = 0) {
    load(layers.file, {.stages = stages, .plan = write_file(layers / "plan.json", contents)});
  };
  const auto changed = [&](const std::string& from, const std::string& to) {
    return std::string(text).replace(text.find(from), from.size(), to);
  };
  CHECK_REFUSED(load_with(text, 2), "cannot go with stages");
  CHECK_REFUSED(load_with(text.substr(0, 90)), "plan.json: it is not a plan, or not all of one");
  CHECK_REFUSED(load_with(R"({"stages": []})"), "it is not a plan");
  CHECK_REFUSED(load_with(std::string(100'000, '[')), "nested too deeply");
  CHECK_REFUSED(load_with(changed(R"("version": 1)", R"("version": 2)")), "the file is newer");
  CHECK_REFUSED(load_with(changed(R"(["b"])", "[7]")), R"("tensors" must be a list of texts)");
  CHECK_REFUSED(load_with(changed(R"("time_ms": 3)", R"("time_ms": -3)")), R"("time_ms" is -3)");

  layers.model.graph.facts[OperandIndex(1)] = Fact::of(random_floats({64, 64}, 99));
  layers.model.save(layers.file);
  CHECK_REFUSED(load_with(text), "the plan is for another model");
}

}  // namespace
}  // namespace stagewise::test
