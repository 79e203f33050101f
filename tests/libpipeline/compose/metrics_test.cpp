// The counters and histograms that are always on.

#include "tests/libpipeline/compose/modules.hpp"
#include "tests/support/process.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("metrics count each request and each run, without profiling") {
  const Module picky = relay([](float x) { x < 0 ? fail("negative") : void(); });
  for (const ExecutorKind executor : both_executors) {
    Pipeline pipeline = chain({picky, affine(2, 1)}).build({.executor = executor});
    for (const float x : {1.F, -1.F, 2.F}) {
      pipeline.submit(request_of(x));
    }
    pipeline.submit(Tensors());
    pipeline.submit(request_of(1), {.deadline = std::chrono::steady_clock::now() - 1s});
    pipeline.drain();

    const Metrics metrics = pipeline.metrics();
    CHECK_EQ(metrics.succeeded, 2);
    CHECK(metrics.errors ==
          std::map<ErrorKind, std::uint64_t>{{ErrorKind::Failed, 2}, {ErrorKind::TimedOut, 1}});
    CHECK_EQ(metrics.latency.count(), 2);
    CHECK_EQ(metrics.in_flight, 0);
    REQUIRE_EQ(metrics.stages.size(), 3);
    CHECK_EQ(metrics.stages[0].requests, 3);
    CHECK_EQ(metrics.stages[0].failures, 1);
    CHECK_EQ(metrics.stages[2].waiting.count(), 2);
    CHECK_EQ(metrics.stages[2].busy.count(), 2);
    CHECK_EQ(metrics.stages[2].batch_fill, 1);
  }
}

TEST_CASE("metrics show what waits, at the entrance and at a stage") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module()}).build({.in_flight = 3});
  for (int x = 0; x < 5; ++x) {
    pipeline.submit(request_of(static_cast<float>(x)), {.when_full = WhenFull::Enqueue});
  }
  CHECK_REFUSED(pipeline.submit(request_of(9), {.when_full = WhenFull::Refuse}), "full");
  hold.wait_until_held();
  wait_until("two wait at the stage",
             [&] { return pipeline.metrics().stages[0].queue_depth == 2; });
  const Metrics metrics = pipeline.metrics();
  CHECK_EQ(metrics.in_flight, 5);
  CHECK_EQ(metrics.queue_depth, 2);
  CHECK_EQ(metrics.errors.at(ErrorKind::Full), 1);
  hold.release();
  pipeline.drain();
  CHECK_EQ(pipeline.metrics().stages[0].queue_depth, 0);
}

TEST_CASE("a quantile is the upper bound of the bucket that it falls in") {
  Histogram histogram;
  CHECK_EQ(histogram.quantile(0.5), 0);
  histogram.buckets[0] = 90;
  histogram.buckets[20] = 10;
  CHECK_EQ(histogram.quantile(0.9), doctest::Approx(1e-6).scale(0));
  CHECK_EQ(histogram.quantile(0.91), doctest::Approx(1024e-6).scale(0));
}

}  // namespace
}  // namespace stagewise::test
