// A worker that several coordinators share, and what it tells of them.

#include "actors/worker/worker.hpp"

#include <csignal>

#include "libpipeline/remote/shipping.hpp"
#include "tests/libpipeline/remote/spread.hpp"

namespace stagewise::test {
namespace {

cluster::WorkerOptions options_in_process() {
  const auto libraries =
      std::make_shared<const Libraries>(std::vector<std::filesystem::path>{test_library()});
  return {.listen = {"127.0.0.1", 0},
          .free_memory = [] { return 1024 * mebibyte; },
          .modules = libraries->modules(),
          .backends = {"cpu"},
          .make_unpack = [libraries] { return make_unpack({"cpu"}, libraries); },
          .log = [](const cluster::Event&) {}};
}

TEST_CASE("a worker's status counts the runs of its own stages, across audits") {
  const cluster::Worker worker(options_in_process());
  CHECK(worker.status().empty());
  const Options options{.workers = {fmt::format("127.0.0.1:{}", worker.port())}};
  std::optional pipeline = chain({identity(), affine(2, 1)}).build(options);
  for (std::uint64_t count = 1; count <= 3; ++count) {
    pipeline->run(request_of(1));
    // The first status is most likely from before the audit, which the loads wait for.
    const std::vector<cluster::PipelineStatus> before = worker.status();
    CHECK_EQ(pipeline->stage_loads().at(2).requests, count);
    for (const auto& status : {before, worker.status()}) {
      REQUIRE_EQ(status.size(), 1);
      CHECK_EQ(status[0].name, "pipeline 1");
      REQUIRE_EQ(status[0].stages.size(), 2);
      for (std::size_t expected = 1; const auto& [number, stage] : status[0].stages) {
        CHECK_EQ(number, expected++);
        CHECK_EQ(stage.requests, count);
        CHECK_EQ(stage.busy.count(), count);
        CHECK_EQ(stage.batch_fill, 1);
        CHECK_EQ(stage.queue_depth, 0);
      }
    }
  }
  pipeline.reset();
  wait_until("the pipeline is no longer listed", [&] { return worker.status().empty(); });
}

TEST_CASE("a coordinator that is killed costs another no request, and its memory is freed") {
  constexpr int layers = 64;
  const Farm farm(2);
  const Folder folder;
  products(layers).save(folder / "large.onnx");
  const Sketch model = products(2);
  Pipeline pipeline = load(model.save(folder / "small.onnx"), farm.options({.stages = 2}));
  const Tensors expected = pipeline.run(model.request);
  const auto resident = [&] {
    return 1024 *
           (status_of(farm.process(0).id(), "VmRSS:") + status_of(farm.process(1).id(), "VmRSS:"));
  };
  const auto run_until_logged = [&](const std::string& part) {
    wait_until("both workers log " + part, [&] {
      std::vector<std::future<Tensors>> results(100);
      std::ranges::generate(results, [&] { return pipeline.submit(model.request); });
      for (std::future<Tensors>& result : results) {
        CHECK_RIGHT(result.get(), expected);
      }
      return farm.process(0).errors().find(part) != std::string::npos &&
             farm.process(1).errors().find(part) != std::string::npos;
    });
  };
  const std::int64_t before = resident();

  const Process other(folder.path(), {"bench", "large.onnx", "--stages", "2", "--seconds", "60",
                                      "--workers", farm.address(0) + "," + farm.address(1)});
  run_until_logged("pipeline 2: runs");
  CHECK_GT(resident(), before + layers * mebibyte / 2);
  other.signal(SIGKILL);
  run_until_logged("pipeline 2: freed");

  CHECK_EQ(pipeline.metrics().replays, 0);
  if (!is_sanitized) {
    CHECK_LT(resident(), before + layers * mebibyte / 4);
  }
}

}  // namespace
}  // namespace stagewise::test
