// What works on one machine works on workers.

#include <unistd.h>

#include <bit>

#include "tests/libpipeline/remote/spread.hpp"
#include "tests/support/backends.hpp"

namespace stagewise::test {
namespace {

TEST_CASE("each worker gets only its own weights") {
  const Farm farm(2);
  const Sketch model = products(4);
  Pipeline pipeline = load_sketch(model, farm.options({.cuts = {"h1"}}));
  CHECK_RIGHT(pipeline.run(model.request), model.expected());
  const std::vector<HostInfo> hosts = pipeline.hosts();
  REQUIRE_EQ(hosts.size(), 3);
  CHECK(hosts[0].stages.empty());
  for (const HostInfo& worker : {hosts[1], hosts[2]}) {
    CHECK_EQ(worker.stages.size(), 1);
    CHECK_EQ(worker.weight_bytes_sent / mebibyte, 2);
  }
}

TEST_CASE("a worker gets the same weights once") {
  const Farm farm(1);
  const Folder folder;
  const Sketch model = products(4);
  const auto file = model.save(folder / "model.onnx");
  for (const bool is_rerun : {false, true}) {
    Pipeline pipeline = load(file, farm.options({.cuts = {"h1"}}));
    CHECK_RIGHT(pipeline.run(model.request), model.expected());
    const auto sent = pipeline.hosts()[1].weight_bytes_sent;
    CHECK_EQ(is_rerun ? sent : sent / mebibyte, is_rerun ? 0 : 4);
  }
}

TEST_CASE("a model that fits no worker is cut to fit them, even where no cache can hold it") {
  const Farm farm(3, Farm::Wiring::Loopback, {"--memory", "3MiB", "--cache-size", "1500KiB"});
  const Folder folder;
  const Sketch model = products(6);
  Pipeline pipeline = load(model.save(folder / "model.onnx"), farm.options());
  CHECK_EQ(pipeline.plan().stages.size(), 3);
  CHECK_RIGHT(pipeline.run(model.request), model.expected());
  std::uintmax_t cached = 0;
  for (const std::string& name : names_in(farm.cache(0))) {
    cached += std::filesystem::file_size(farm.cache(0) / name);
  }
  CHECK_EQ(cached / (mebibyte / 2), 2);
  CHECK_REFUSED(load(products(7).save(folder / "large.onnx"), farm.options({.stages = 7})),
                "no worker can run stage 6");
}

TEST_CASE("placement counts the weights that Winograd's algorithm keeps") {
  const Farm farm(2, Farm::Wiring::Loopback, {"--memory", "2MiB"});
  Sketch model;
  OperandIndex last = model.input("x", random_floats({1, 80, 20, 20}, 1));
  for (const char* const name : {"a", "b"}) {  // 225 KiB each, and 900 KiB transformed.
    last = model.named(name, "Conv", {last, model.weights({80, 80, 3, 3})});
  }
  model.output(last);
  const Folder folder;
  const auto file = model.save(folder / "model.onnx");
  CHECK_EQ(load(file, farm.options({.low_memory = true})).plan().stages.size(), 1);
  Pipeline pipeline = load(file, farm.options());
  CHECK_EQ(pipeline.plan().stages.size(), 2);
  CHECK_EQ(pipeline.hosts().at(1).stages.size(), 1);
  CHECK_RIGHT(pipeline.run(model.request), model.expected());
}

TEST_CASE("a worker does without its usual cache, but not without one that it was given") {
  const Folder folder;
  const std::string file = write_file(folder / "file", "");
  const Process homeless(
      "/", {"XDG_CACHE_HOME=" + file, Process::stagewise(), "worker", "--listen", "0"}, "", "env");
  homeless.wait_for_lines(1);
  CHECK_CONTAINS(homeless.errors(), "going on without a cache");
  CHECK_CONTAINS(Process("/", {"worker", "--listen", "0", "--cache", file}).finish().errors,
                 "cannot keep weights in");
}

TEST_CASE("every float arrives bit for bit, in tensors of any size") {
  const Farm farm(2);
  Pipeline pipeline = chain({on({"0"}, "pass"), on({"1"}, "pass")}).build(farm.options());
  const std::array<std::uint32_t, 8> patterns{0x7fc00000, 0xffc12345, 0x7f800001, 0x7f800000,
                                              0xff800000, 0x00000001, 0x807fffff, 0x80000000};
  for (const Shape& shape : {Shape{}, {0}, {3, 0, 2}, {8}, {1024}, {5, mebibyte + 1}}) {
    Tensor sent(ElementType::Float32, shape);
    for (std::size_t place = 0; float& value : sent.values<float>()) {
      value = std::bit_cast<float>(patterns[place++ % patterns.size()]);
    }
    const Tensor back = pipeline.run({{"x", sent}}).at("y");
    CHECK(back.shape() == shape);
    CHECK(std::ranges::equal(back.bytes(), sent.bytes()));
  }
  CHECK_EQ(farm.events(), "");
}

TEST_CASE("modules run where they are placed, and a lambda stays here") {
  const Farm farm(2);
  const Module lambda = identity();
  Pipeline pipeline =
      chain({on({farm.address(1)}, "note_process"), lambda, on({"0"}, "note_process"),
             on({"local"}, "note_process"), on({"0", "1"}, "note_process")})
          .build(farm.options());
  std::set<float> replicas;
  for (int request = 0; request < 20; ++request) {
    std::vector<float> marks = values_of(pipeline.run(request_of(0)));
    replicas.insert(marks.back());
    marks.pop_back();
    CHECK(marks ==
          std::vector<float>{0, mark_of(farm, 1), mark_of(farm, 0), static_cast<float>(getpid())});
  }
  CHECK_FALSE(replicas.contains(static_cast<float>(getpid())));
  CHECK(pipeline.hosts()[0].stages == std::vector<std::size_t>{1, 3});
  CHECK_REFUSED(chain({lambda.with({.workers = {"0"}})}).build(farm.options()),
                "cannot run on a worker");
  // Without workers, the same pipeline can be tried on one machine.
  CHECK_EQ(answer_of(chain({on({"7"}, "pass")}).build().submit(request_of(3))), 3);
}

TEST_CASE("a fan-out's items are shared among replicas, and gathered in order") {
  const Farm farm(3);
  Pipeline pipeline = Builder()
                          .add("split", on({"0"}, "split"))
                          .add("note", on({"1", "2"}, "note_process"))
                          .add("all", Module::gather({{"y", ElementType::Float32, Shape{2}}}))
                          .input("x", {"split.x"})
                          .connect("split.y", "note.x")
                          .connect("note.y", "all.y")
                          .output("y", "all.y")
                          .build(farm.options({.in_flight = 4}));
  for (const std::int64_t count : {0, 300, 2}) {
    const Tensor items = random_floats({count}, 1);
    const std::vector<float> rows = values_of(pipeline.run({{"x", items}}));
    REQUIRE_EQ(rows.size(), 2 * count);
    std::set<float> marks;
    for (std::int64_t item = 0; item < count; ++item) {
      CHECK_EQ(rows[2 * item], items.values<float>()[item]);
      marks.insert(rows[2 * item + 1]);
    }
    CHECK_EQ(marks.size(), std::min<std::size_t>(count, 2));
  }
}

TEST_CASE("streams keep their state and their order, though replicas come before") {
  const Farm farm(3);
  Pipeline pipeline =
      countdown(on({"0", "1"}, "pass"), test_module("note_turn")).build(farm.options());
  Stream stream = pipeline.open_stream();
  std::vector<std::future<Tensors>> results(200);
  std::ranges::generate(results, [&] { return stream.submit(request_of(1)); });
  for (float turn = 0; auto& result : results) {
    CHECK(values_of(result.get()) == std::vector{999 - turn, turn});
    ++turn;
  }
}

TEST_CASE("requests are batched on a worker, and its runs are in the report") {
  const Farm farm(2);
  const Module batched = Module::operators(
      {.inputs = {vector_port("x")}, .nodes = {{"Neg", {"x"}, {"y"}}}, .outputs = {"y"}},
      {.batching = {4, std::chrono::hours(1)}, .workers = {"1"}});
  Pipeline pipeline =
      chain({on({"0"}, "pass"), batched, identity()}).build(farm.options({.in_flight = 8}));
  pipeline.start_profiling();
  std::vector<std::future<Tensors>> results(8);
  std::ranges::generate(results,
                        [&, x = 0.F]() mutable { return pipeline.submit(request_of(x++)); });
  for (float x = 0; auto& result : results) {
    CHECK_EQ(answer_of(std::move(result)), -x++);
  }

  const Report report = pipeline.report();
  CHECK_EQ(report.runs.size(), 24);
  for (const Report::Run& run : report.runs) {
    CHECK_EQ(run.host, (run.stage + 1) % 3);
  }
  CHECK_EQ(report.hosts.at(2).name, farm.address(1));
  CHECK(report.stages.at(1).hosts == std::vector<std::size_t>{2});
  const Report::Node& node = report.nodes.at(1);
  CHECK(node.original_types == Words{"Neg"});
  CHECK_EQ(node.calls, 2);
  CHECK(node.outputs.at(0).shape == Shape{4});
  CHECK_EQ(report.transfers.size(), 2);
  CHECK_EQ(pipeline.stage_loads().at(1).requests, 8);
}

TEST_CASE("new weights reach the workers, and no request sees a mixture") {
  const Farm farm(2);
  Pipeline pipeline = chain({affine(1, 1)}).parameters("g", "m0").build(farm.options());
  Pipeline copy = pipeline.clone();
  std::vector<std::future<Tensors>> results;
  for (int version = 1; version <= 20; ++version) {
    const Tensor weight = floats({static_cast<float>(version)});
    pipeline.set_params("g", {{"factor", weight}, {"offset", weight}});
    results.push_back(pipeline.submit(request_of(100)));
  }
  for (float version = 1; auto& result : results) {
    CHECK_EQ(answer_of(std::move(result)), 101 * version++);
  }
  CHECK_EQ(answer_of(copy.submit(request_of(100))), 101);
}

TEST_CASE("a cancelled request stops on its worker, and an error names its stage") {
  const Farm farm(2);
  const Module minus_ones = Module::operators({.inputs = {vector_port("x")},
                                               .weights = {{"ones", floats({1, 1, 1})}},
                                               .nodes = {{"Sub", {"x", "ones"}, {"y"}}},
                                               .outputs = {"y"}});
  Pipeline pipeline = chain({on({"0"}, "pass"), on({"1"}, "hang_on", {{"x", "1"}}), minus_ones})
                          .build(farm.options());
  std::stop_source source;
  const RequestOptions stoppable{.stop = source.get_token()};
  auto held = pipeline.submit(request_of(1), stoppable);
  auto behind = pipeline.submit(request_of(5));
  wait_for_log(farm, 1, "hanging");
  source.request_stop();
  CHECK(kind_of_error([&] { held.get(); }) == ErrorKind::Cancelled);
  CHECK_EQ(answer_of(std::move(behind)), 4);
  CHECK_REFUSED(pipeline.run({{"x", floats({2, 3})}}), "stage 2, module \"m2\": Sub");
}

TEST_CASE("a library's function replaces a node on a worker, from a pipeline file") {
  const Farm farm(1);
  const Folder folder;
  Sketch model;
  model.output(
      model.named("y", "Neg", {model.named("a", "Relu", {model.input("x", floats({1}))})}));
  model.save(folder / "model.onnx");
  write_file(
      folder / "p.yaml",
      fmt::format("{{stagewise: 1, inputs: [x], outputs: {{y: m.y}}, modules: {{m: {{model: "
                  "model.onnx, workers: [local], inputs: {{x: x}}, replace: {{Relu: {{use: add, "
                  "library: '{}', with: {{alpha: 5}}, workers: 0}}}}}}}}}}",
                  test_library()));
  load(folder / "p.yaml").save(folder / "saved.yaml");
  Pipeline pipeline = load(folder / "saved.yaml", farm.options());
  CHECK_EQ(answer_of(pipeline.submit(request_of(1))), -6);
  CHECK(pipeline.hosts()[1].stages == std::vector<std::size_t>{0});
}

TEST_CASE("the program runs, plans and measures on workers") {
  const Farm farm(2);
  const Folder folder;
  const Sketch model = products(4);
  model.save(folder / "model.onnx");
  write_file(folder / "in.npy", npy_of(model.request.at("x")));
  const auto command = [&](Words words) {
    words.insert(words.end(), {"--workers", farm.address(0) + ',' + farm.address(1)});
    const Finished finished = Process(folder.path(), words).finish();
    CHECK_MESSAGE(finished.status == 0, finished.errors);
    return finished.output;
  };
  command({"run", "model.onnx", "in.npy", "-o", "out", "--stages", "2", "--report", "r.html"});
  CHECK_RIGHT(read_npz(folder / "out/in.npz"), model.expected());
  CHECK_CONTAINS(command({"plan", "model.onnx", "--stages", "2"}),
                 "runs on " + quote(farm.address(1)));
  CHECK_CONTAINS(command({"plan", "model.onnx", "--measure", "--seconds", "0.1", "-o", "p.json"}),
                 "predicted");
  CHECK_CONTAINS(read_file(folder / "p.json"), farm.address(0));
  CHECK_CONTAINS(command({"bench", "model.onnx", "--plan", "p.json", "--seconds", "0.1"}),
                 farm.address(0) + " has stage");
  CHECK_CONTAINS(command({"verify", "model.onnx"}), "agrees");
}

}  // namespace
}  // namespace stagewise::test
