// Workers that die, freeze, leave and come back.

#include <unistd.h>

#include <csignal>

#include "tests/libpipeline/remote/spread.hpp"
#include "tests/support/faults.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

float last_mark(Pipeline& pipeline, float x = 0) {
  return values_of(pipeline.run(request_of(x))).back();
}

TEST_CASE("a stream loses nothing through seeded faults") {
  Farm farm(3);
  const FaultTrial trial = stream_through_faults(farm, 8, 1, {.silence = 1s});
  CHECK_EQ(trial.first_flaw, "");
  CHECK_EQ(trial.right, trial.submitted);
}

TEST_CASE("a stage moves when its worker freezes") {
  Farm farm(2);
  Pipeline pipeline =
      chain({on({"0"}, "note_process")}).build(farm.options({.failover = {.silence = 1s}}));
  CHECK_EQ(last_mark(pipeline), mark_of(farm, 0));
  farm.process(0).signal(SIGSTOP);
  wait_until("it has moved", [&] { return last_mark(pipeline) == mark_of(farm, 1); });
  wait_until("it is reported", [&] {
    return farm.events().find("is lost: it has been silent for 1 s") != std::string::npos;
  });
}

TEST_CASE("a stage moves when its worker dies, and back when that returns") {
  Farm farm(2);
  Pipeline pipeline = chain({on({"0"}, "note_process")}).build(farm.options());
  CHECK_EQ(last_mark(pipeline), mark_of(farm, 0));
  farm.kill(0);
  CHECK_EQ(last_mark(pipeline), mark_of(farm, 1));
  CHECK_FALSE(pipeline.hosts()[1].is_up);
  farm.start(0);
  wait_until("it is used again", [&] { return last_mark(pipeline) == mark_of(farm, 0); });
  CHECK_CONTAINS(farm.events(), farm.address(0) + " has joined");
}

TEST_CASE("a request has its priority on a worker, and again when it is replayed") {
  for (const bool is_lost : {false, true}) {
    Farm farm(4);  // With fewer left, the requests would run alone after a loss, oldest first.
    Pipeline pipeline = chain({on({"0"}, "hang_on", {{"x", "0"}})}).build(farm.options());
    std::stop_source first;
    std::stop_source second;
    pipeline.submit(request_of(0), {.stop = first.get_token()});
    wait_for_log(farm, 0, "hanging");
    pipeline.submit(request_of(0), {.stop = second.get_token()});
    auto query = pipeline.submit(request_of(7), {.priority = 1});
    wait_until("both wait on the worker", [&] {
      pipeline.stage_loads();  // It asks the workers for their counts.
      return pipeline.metrics().stages.at(0).queue_depth == 2;
    });
    if (is_lost) {
      farm.kill(0);
    } else {
      first.request_stop();
    }
    // Behind a request that hangs, it would never run.
    CHECK(query.wait_for(1min) == std::future_status::ready);
    first.request_stop();
    second.request_stop();
    CHECK_EQ(answer_of(std::move(query)), 7);
  }
}

TEST_CASE("a worker's ordered stage sees mixed priorities as they were submitted") {
  const Farm farm(2);
  const Module counter = test_module("note_turn").with({.in_order = true, .workers = {"1"}});
  Pipeline pipeline = chain({on({"0"}, "pass"), counter}).build(farm.options({.in_flight = 16}));
  std::vector<std::future<Tensors>> results;
  results.reserve(200);
  for (int number = 0; number < 200; ++number) {
    results.push_back(pipeline.submit(request_of(0), {.priority = number % 5}));
  }
  int wrong = 0;
  for (int number = 0; number < 200; ++number) {
    wrong += values_of(results[number].get()).back() != static_cast<float>(number) ? 1 : 0;
  }
  CHECK_EQ(wrong, 0);
}

TEST_CASE("a worker that is down at the start is left out until it answers") {
  Farm farm(2);
  farm.kill(1);
  Pipeline pipeline = chain({test_module("note_process")}).build(farm.options());
  CHECK_CONTAINS(farm.events(), farm.address(1) + " is left out until it answers");
  farm.start(1);
  wait_until("it has the stage", [&] { return !pipeline.hosts()[2].stages.empty(); });
  // A lone request goes to the replica that has measured faster, so the other one must go.
  farm.kill(0);
  CHECK_EQ(last_mark(pipeline), mark_of(farm, 1));
}

TEST_CASE("a request that kills its workers fails, and its neighbours and their state go on") {
  Farm farm(4);
  Pipeline pipeline = countdown(test_module("die_on", {{"x", "13"}}), test_module("pass"))
                          .build(farm.options({.in_flight = 8}));
  Stream stream = pipeline.open_stream();
  std::vector<std::future<Tensors>> results;
  for (const float x : {1.F, 2.F, 13.F, 3.F, 4.F}) {
    results.push_back(stream.submit(request_of(x)));
  }
  CHECK_EQ(answer_of(std::move(results[1])), 997);
  CHECK_REFUSED(results[2].get(), "a worker was lost in each of the request's 3 tries");
  CHECK_EQ(answer_of(std::move(results[4])), 990);
  CHECK_EQ(std::ranges::count(pipeline.hosts(), false, &HostInfo::is_up), 3);
}

TEST_CASE("stages fall back on this machine if allowed, until a worker returns") {
  Farm farm(2);
  Pipeline pipeline = chain({affine(1, 0), test_module("note_process")})
                          .build(farm.options({.failover = {.local_fallback = true}}));
  farm.kill(0);
  farm.kill(1);
  wait_until("it runs here", [&] { return last_mark(pipeline) == static_cast<float>(getpid()); });
  farm.start(1);
  wait_until("it is used again", [&] { return last_mark(pipeline) == mark_of(farm, 1); });
}

TEST_CASE("with no host left requests end in an error, until one comes back") {
  Farm farm(1);
  Pipeline pipeline = chain({test_module("hang_on", {{"x", "1"}})})
                          .build(farm.options({.failover = {.patience = 200ms}}));
  auto held = pipeline.submit(request_of(1));
  wait_for_log(farm, 0, "hanging");
  farm.kill(0);
  CHECK_REFUSED(held.get(), "no worker is left; " + farm.address(0));
  CHECK_REFUSED(pipeline.run(request_of(2)), "no worker is left");
  CHECK_REFUSED(chain({affine(1, 1)}).build(farm.options({.failover = {.patience = 0s}})),
                "no worker can be used; " + farm.address(0) + ": nothing accepts a connection");
  farm.start(0);
  wait_until("it answers", [&] { return !kind_of_error([&] { pipeline.run(request_of(2)); }); });
}

TEST_CASE("on SIGTERM a worker finishes its requests and ends, and none runs twice") {
  Farm farm(2);
  Pipeline pipeline = chain({on({"0"}, "sleep", {{"ms", "5"}}),
                             test_module("note_turn").with({.in_order = true, .workers = {"1"}})})
                          .build(farm.options());
  for (int turn = 0; turn < 100; turn += 4) {
    std::vector<std::future<Tensors>> results(4);
    std::ranges::generate(results, [&] { return pipeline.submit(request_of(0)); });
    farm.process(0).signal(turn == 8 ? SIGTERM : 0);
    CHECK_EQ(values_of(results.back().get()).back(), turn + 3);
  }
  CHECK_EQ(farm.process(0).finish().status, 0);
  CHECK_EQ(farm.events(), fmt::format("worker {} is shutting down\n", farm.address(0)));
  CHECK_EQ(pipeline.stage_loads().at(0).requests, 100);
}

TEST_CASE("a worker frees a pipeline whose coordinator has died or frozen, and serves the others") {
  const Farm farm(1);
  const Folder folder;
  products(2).save(folder / "model.onnx");
  Pipeline other = chain({affine(2, 1)}).build(farm.options());
  for (int number = 2; const int signal : {SIGKILL, SIGSTOP}) {
    const Process bench(folder.path(), {"bench", "model.onnx", "--workers", farm.address(0),
                                        "--seconds", "60", "--silence", "0.5"});
    wait_for_log(farm, 0, fmt::format("pipeline {}: runs", number));
    bench.signal(signal);
    wait_for_log(farm, 0, fmt::format("pipeline {}: freed", number++));
    CHECK_EQ(answer_of(other.submit(request_of(3))), 7);
  }
}

TEST_CASE("a pipeline can be destroyed with bytes unsent to a frozen worker") {
  const Farm farm(1);
  std::optional pipeline =
      chain({test_module("pass")}).build(farm.options({.failover = {.silence = 1s}}));
  farm.process(0).signal(SIGSTOP);
  const RequestOptions soon{.deadline = std::chrono::steady_clock::now() + 100ms};
  auto result = pipeline->submit({{"x", Tensor(ElementType::Float32, {8 << 20})}}, soon);
  pipeline.reset();
  CHECK(kind_of_error([&] { result.get(); }) == ErrorKind::TimedOut);
}

TEST_CASE("a wrong advertised address is told, and costs no result") {
  Farm farm(3);
  farm.start(1, {"--advertise", farm.address(2)});
  Pipeline pipeline = chain({on({"0"}, "pass"), on({"1"}, "note_process")}).build(farm.options());
  CHECK_EQ(last_mark(pipeline), mark_of(farm, 1));
  CHECK_CONTAINS(farm.events(), "pass through this machine: its address leads to another worker");
}

}  // namespace
}  // namespace stagewise::test
