// What the pipelines of one process share: threads, and a bound on bytes.

#include <unistd.h>

#include <csignal>

#include "tests/libpipeline/remote/spread.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a hundred idle pipelines take no more threads than one") {
  const Farm farm(1);
  for (const Options& options : {Options(), farm.options()}) {
    std::vector<Pipeline> pipelines;
    const auto add = [&] {
      Pipeline& pipeline = pipelines.emplace_back(chain({affine(2, 1)}).build(options));
      pipeline.submit(request_of(1), [](const Result&) {},
                      {.deadline = std::chrono::steady_clock::now() + 1h});
      pipeline.drain();
    };
    const auto threads = [&] {
      return status_of(getpid(), "Threads:") + status_of(farm.process(0).id(), "Threads:");
    };
    add();
    // TBB starts its threads only as work calls for them, here and in the worker.
    const std::int64_t for_one = threads() + pipelines[0].options().threads;
    while (pipelines.size() < 100) {
      add();
    }
    wait_until("the spare threads have ended", [&] { return threads() <= for_one; });
    CHECK_EQ(answer_of(pipelines[50].submit(request_of(3))), 7);
  }
}

TEST_CASE("a handler that is stuck holds up no other pipeline") {
  Hold hold(0);
  Pipeline stuck = chain({hold.module().with({.runs_on = RunsOn::Handler})}).build();
  stuck.submit(request_of(0));
  hold.wait_until_held();
  CHECK_EQ(answer_of(chain({affine(2, 1)}).build().submit(request_of(3))), 7);
  hold.release();
}

TEST_CASE("pipelines with one budget share its bytes, and each can still run one request") {
  const Tensors large{{"x", Tensor(ElementType::Float32, {1000})}};
  const RequestOptions at_once{.when_full = WhenFull::Refuse};
  Hold hold(0);
  const Builder builder =
      chain({hold.module(0).with({.concurrency = 4, .runs_on = RunsOn::BlockingThread})});
  Pipeline one = builder.build({.in_flight_bytes = 10'000, .budget = "both"});
  Pipeline other = builder.build({.budget = "both"});
  CHECK_EQ(other.options().in_flight_bytes, 10'000);
  CHECK_REFUSED(builder.build({.in_flight_bytes = 1, .budget = "both"}),
                "share the budget \"both\" have 10000");
  one.submit(large, at_once);
  one.submit(large, at_once);
  other.submit(large, at_once);
  CHECK_REFUSED(other.submit(large, at_once), "full");
  hold.release();
}

TEST_CASE("a worker keeps to the bound on bytes while a later stage is stuck") {
  const Farm farm(1);
  Hold hold(0);
  Pipeline pipeline =
      chain({on({"0"}, "constant", {{"size", std::to_string(mebibyte / 4)}}), hold.module()})
          .build(farm.options({.in_flight = 100, .in_flight_bytes = 4 * mebibyte}));
  // The first results may spend the bound before this loop ends, and it must not wait for room
  // then.
  for (int request = 0; request < 100; ++request) {
    pipeline.submit(request_of(0), {.when_full = WhenFull::Enqueue});
  }
  hold.wait_until_held();
  // Not a measurement: it only gives a worker that ignores the bound the chance to show it.
  std::this_thread::sleep_for(300ms);
  CHECK_LT(pipeline.stage_loads()[0].requests, 12);
  hold.release();
  pipeline.drain();
  CHECK_EQ(pipeline.metrics().succeeded, 100);
}

TEST_CASE("metrics come from workers unasked, can be read while one is frozen, and count replays") {
  Farm farm(2);
  Pipeline pipeline = chain({on({"0"}, "pass")}).build(farm.options({.failover = {.silence = 1h}}));
  pipeline.run(request_of(1));
  wait_until("the run is counted", [&] { return pipeline.metrics().stages[0].requests == 1; });
  farm.process(0).signal(SIGSTOP);
  std::future<Tensors> result = pipeline.submit(request_of(2));
  pipeline.hosts();  // It returns after the coordinator has seen the request.
  CHECK_EQ(pipeline.metrics().in_flight, 1);
  farm.kill(0);
  CHECK_EQ(answer_of(std::move(result)), 2);
  CHECK_EQ(pipeline.metrics().replays, 1);
}

}  // namespace
}  // namespace stagewise::test
