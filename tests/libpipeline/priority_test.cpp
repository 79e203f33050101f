// Priorities, wherever a request waits. Stages are held until the test lets go, and nothing is
// timed.

#include <climits>
#include <latch>
#include <random>
#include <thread>

#include "tests/libpipeline/compose/modules.hpp"
#include "tests/support/process.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;
using Numbers = std::vector<float>;

RequestOptions at_priority(int priority, WhenFull when_full = WhenFull::Enqueue) {
  return {.when_full = when_full, .priority = priority};
}

void wait_for_depth(const Pipeline& pipeline, std::size_t stage, std::size_t depth) {
  wait_until("the runs wait at the stage",
             [&] { return pipeline.metrics().stages.at(stage).queue_depth == depth; });
}

TEST_CASE(
    "a higher priority passes the door, the stage's queue and a run that waits for a thread") {
  for (const int concurrency : {0, 1}) {
    Hold hold(0);
    Pipeline pipeline = chain({hold.module(concurrency)}).build({.threads = 1, .in_flight = 3});
    pipeline.submit(request_of(0));
    hold.wait_until_held();
    pipeline.submit(request_of(1), at_priority(INT_MIN));
    for (const float bulk : {2.0F, 3.0F, 4.0F}) {
      pipeline.submit(request_of(bulk), at_priority(0));
    }
    pipeline.submit(request_of(5), at_priority(1, WhenFull::Refuse));
    pipeline.submit(request_of(6), at_priority(INT_MAX, WhenFull::Refuse));
    pipeline.submit(request_of(7), at_priority(1, WhenFull::Refuse));
    CHECK_EQ(pipeline.metrics().queue_depth, 1);
    wait_for_depth(pipeline, 0, 5 + concurrency);
    hold.release();
    pipeline.drain();
    const Numbers seen = hold.seen();
    CHECK(Numbers(seen.begin(), seen.begin() + 6) == Numbers{0, 6, 5, 7, 2, 3});
  }
}

TEST_CASE("a result waits only for earlier ones of its priority, in a future and in a queue") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module(0)}).build({.threads = 4, .in_flight = 8});
  Queue queue = pipeline.open_queue();
  pipeline.submit(request_of(0), at_priority(1));
  queue.push(request_of(0), at_priority(1));
  const auto behind = pipeline.submit(request_of(1), at_priority(1));
  queue.push(request_of(1), at_priority(1));
  for (const int other : {0, 2}) {
    CHECK_EQ(answer_of(pipeline.submit(request_of(5), at_priority(other))), 5);
    const std::uint64_t number = queue.push(request_of(5), at_priority(other));
    CHECK_EQ(queue.pop()->number, number);
  }
  CHECK_FALSE(is_ready(behind));
  CHECK_FALSE(queue.try_pop());
  hold.release();
  queue.push(request_of(5), at_priority(2));
  pipeline.close();
  for (const std::uint64_t number : {4, 0, 1}) {
    CHECK_EQ(queue.pop()->number, number);
  }
  CHECK_FALSE(queue.pop());
}

TEST_CASE("callbacks that wait go by priority, and drain waits for those that were passed") {
  Hold hold(0);
  Pipeline pipeline = chain({identity()}).build();
  const auto note = [&](const Result& done) { hold.pass(done.outputs.at("y").values<float>()[0]); };
  pipeline.submit(request_of(0), note);
  hold.wait_until_held();
  pipeline.submit(request_of(1), note);
  pipeline.submit(request_of(2), note, at_priority(1));
  wait_until("all have ended", [&] { return pipeline.in_flight() == 0; });
  hold.release();
  pipeline.drain();
  CHECK(hold.seen() == Numbers{0, 2, 1});
}

TEST_CASE("the bytes of lower priorities hold up nobody, even as unread results") {
  const Tensors large{{"x", Tensor(ElementType::Float32, {1000})}};
  Pipeline pipeline = chain({affine(2, 1)}).build({.in_flight_bytes = 4000});
  Queue unread = pipeline.open_queue();
  unread.push(large);
  pipeline.drain();
  CHECK(kind_of_error([&] { unread.push(large, at_priority(0, WhenFull::Refuse)); }) ==
        ErrorKind::Full);
  auto bulk = pipeline.submit(large, at_priority(0));
  CHECK_EQ(answer_of(pipeline.submit(large, at_priority(1, WhenFull::Refuse))), 1);
  CHECK_FALSE(is_ready(bulk));
  unread.pop();
  CHECK_EQ(answer_of(std::move(bulk)), 1);
}

TEST_CASE("a callback's own request passes a higher priority that unread results hold up") {
  Pipeline pipeline = chain({identity()}).build({.in_flight_bytes = 64});
  std::latch is_full(1);
  std::promise<float> inner;
  std::future<float> answer = inner.get_future();
  std::latch is_called(1);
  pipeline.submit(request_of(1), [&](const Result&) {
    is_called.count_down();
    is_full.wait();
    inner.set_value(answer_of(pipeline.submit(request_of(4))));
  });
  is_called.wait();
  pipeline.submit(
      request_of(2), [](const Result&) {}, at_priority(1));
  wait_until("both have ended", [&] { return pipeline.in_flight() == 0; });
  std::jthread blocked([&] { pipeline.submit(request_of(3), {.priority = 1}); });
  wait_until("it is at the door", [&] { return pipeline.metrics().queue_depth == 1; });
  is_full.count_down();
  CHECK_EQ(answer.get(), 4);
  pipeline.drain();
}

TEST_CASE("a request is dropped only for one of its own priority") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module()}).build({.in_flight = 1});
  pipeline.submit(request_of(0), at_priority(1));
  hold.wait_until_held();
  auto high = pipeline.submit(request_of(1), at_priority(1, WhenFull::DropOldest));
  auto stale = pipeline.submit(request_of(2), at_priority(0, WhenFull::DropOldest));
  auto fresh = pipeline.submit(request_of(3), at_priority(0, WhenFull::DropOldest));
  hold.release();
  CHECK(kind_of_error([&] { stale.get(); }) == ErrorKind::Dropped);
  CHECK_EQ(answer_of(std::move(high)), 1);
  CHECK_EQ(answer_of(std::move(fresh)), 3);
}

TEST_CASE("a batch has one priority, and the higher does not wait for company") {
  Hold hold(0);
  std::vector<Numbers> batches;
  const auto note = [&](const Tensors& inputs) {
    hold.pass(batches.emplace_back(to_vector<float>(inputs.at("x")))[0]);
    return Tensors{{"y", inputs.at("x")}};
  };
  Pipeline pipeline = load(Module::function({vector_port("x")}, {vector_port("y")}, note,
                                            {.batching = {.size = 3, .delay = 1min}}),
                           {.in_flight = 8});
  for (const float bulk : {0.0F, 1.0F, 2.0F, 3.0F, 4.0F, 5.0F}) {
    pipeline.submit(request_of(bulk));
  }
  hold.wait_until_held();
  pipeline.submit(request_of(8), at_priority(1));
  pipeline.submit(request_of(9), at_priority(1));
  wait_for_depth(pipeline, 0, 5);
  hold.release();
  pipeline.drain();
  CHECK(batches == std::vector<Numbers>{{0, 1, 2}, {8, 9}, {3, 4, 5}});
}

TEST_CASE("the items of a fan-out have their request's priority") {
  Hold hold(0);
  const auto twice = [](const Tensors& inputs) {
    return std::vector<Tensors>(2, {{"y", inputs.at("x")}});
  };
  Pipeline pipeline =
      Builder()
          .add("items", Module::fan_out({vector_port("x")}, {vector_port("y")}, twice))
          .add("body", hold.module())
          .add("all", Module::gather({vector_port("y")}))
          .input("x", {"items.x"})
          .connect("items.y", "body.x")
          .connect("body.y", "all.y")
          .output("y", "all.y")
          .build({.threads = 2});
  pipeline.submit(request_of(0));
  hold.wait_until_held();
  pipeline.submit(request_of(9), at_priority(1));
  wait_for_depth(pipeline, 1, 3);
  hold.release();
  pipeline.drain();
  CHECK(hold.seen() == Numbers{0, 9, 9, 0});
}

TEST_CASE("a request goes through all its stages before the bulk of a pipeline on the same pool") {
  // A thread waits only a moment for the next stage, and on a busy machine that may be too short.
  wait_until("no bulk run has come between its stages", [] {
    Hold hold(0);
    Pipeline bulk = chain({hold.module(0)}).build({.threads = 1, .in_flight = 4});
    Pipeline queries =
        chain({hold.module(0), hold.module(0), hold.module(0)}).build({.threads = 1});
    bulk.submit(request_of(0));
    hold.wait_until_held();
    for (const float value : {1.0F, 2.0F}) {
      bulk.submit(request_of(value));
    }
    wait_for_depth(bulk, 0, 1);
    // The third waits at its stage, once the pool has the other two.
    for (const float value : {7.0F, 8.0F, 9.0F}) {
      queries.submit(request_of(value), at_priority(1));
    }
    wait_for_depth(queries, 0, 1);
    hold.release();
    queries.drain();
    bulk.drain();
    const Numbers seen = hold.seen();
    REQUIRE_EQ(seen.at(1), 7);
    return std::ranges::equal(std::span(seen).subspan(10), Numbers{1, 2});
  });
}

TEST_CASE("mixed priorities keep the order of state and of ordered stages, under any bounds") {
  for (const Options& bounds : {Options{.in_flight = 1}, Options{.threads = 3, .in_flight = 6},
                                Options{.threads = 2, .in_flight = 9, .in_flight_bytes = 2000}}) {
    for (const bool is_ordered : {false, true}) {
      Numbers seen;
      const Module tracker = relay([&](float number) { seen.push_back(number); });
      // Its outputs are larger than its inputs, so the bound on bytes holds it back.
      const Module widen =
          Module::function({vector_port("x")}, {vector_port("y")}, [](const Tensors& inputs) {
            return Tensors{{"y", floats(Numbers(200, inputs.at("x").values<float>()[0]))}};
          });
      Pipeline pipeline = is_ordered
                              ? chain({widen, tracker.with({.in_order = true})}).build(bounds)
                              : countdown(widen, identity()).build(bounds);
      Stream stream = pipeline.open_stream();
      std::mt19937 random(1);
      std::vector<std::future<Tensors>> results;
      for (int number = 0; number < 300; ++number) {
        RequestOptions options = at_priority(static_cast<int>(random() % 7) - 3);
        options.stream = is_ordered ? nullptr : &stream;
        results.push_back(pipeline.submit(request_of(static_cast<float>(number)), options));
      }
      int wrong = 0;
      for (int number = 0; number < 300; ++number) {
        const int expected = is_ordered ? number : 1000 - number * (number + 1) / 2;
        wrong += answer_of(std::move(results[number])) != static_cast<float>(expected) ? 1 : 0;
      }
      CHECK_EQ(wrong, 0);
      CHECK_EQ(seen.size(), is_ordered ? 300 : 0);
      CHECK(std::ranges::is_sorted(seen));
    }
  }
}

}  // namespace
}  // namespace stagewise::test
