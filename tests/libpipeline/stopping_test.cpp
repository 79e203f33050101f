// Deadlines and cancellation.

#include <random>
#include <thread>

#include "tests/libpipeline/compose/modules.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

RequestOptions due_in(std::chrono::microseconds time) {
  return {.deadline = std::chrono::steady_clock::now() + time};
}

TEST_CASE(
    "deadlines and cancels fire while the stage is busy, and free the places of those waiting") {
  for (const RunsOn runs_on : {RunsOn::ComputeThread, RunsOn::BlockingThread}) {
    Hold hold(0);
    Pipeline pipeline = chain({hold.module().with({.runs_on = runs_on}), affine(1, 0)})
                            .build({.threads = 1, .in_flight = 2});
    const std::stop_source source;
    auto running = pipeline.submit(request_of(0), {.stop = source.get_token()});
    hold.wait_until_held();
    // With one free place, each of these gets in only if the one before has left it.
    for (int round = 0; round < 3; ++round) {
      CHECK(kind_of_error([&] { pipeline.run(request_of(1), due_in(2ms)); }) ==
            ErrorKind::TimedOut);
    }
    auto waiting = pipeline.submit(request_of(2));
    auto at_the_door = pipeline.submit(request_of(3), due_in(2ms));
    CHECK(kind_of_error([&] { at_the_door.get(); }) == ErrorKind::TimedOut);
    source.request_stop();
    CHECK(kind_of_error([&] { running.get(); }) == ErrorKind::Cancelled);
    hold.release();
    CHECK_EQ(answer_of(std::move(waiting)), 2);
    CHECK(hold.seen() == std::vector<float>{0, 2});
    CHECK_EQ(pipeline.stage_loads().back().requests, 1);
  }
}

TEST_CASE("a request that waits for a thread is taken back, and a deadline beats a busy handler") {
  for (const RunsOn runs_on : {RunsOn::ComputeThread, RunsOn::Handler}) {
    Hold hold(0);
    Pipeline pipeline = chain({hold.module().with({.concurrency = 0, .runs_on = runs_on})})
                            .build({.threads = 1, .in_flight = 2});
    pipeline.submit(request_of(0));
    hold.wait_until_held();
    CHECK(kind_of_error([&] { pipeline.run(request_of(1), due_in(2ms)); }) == ErrorKind::TimedOut);
    if (runs_on == RunsOn::ComputeThread) {
      pipeline.submit(request_of(2));
    }
    hold.release();
    pipeline.drain();
    CHECK_EQ(std::ranges::count(hold.seen(), 1), 0);
  }
}

TEST_CASE("closing does not wait for a call whose request has been stopped") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module()}).build();
  const std::stop_source source;
  auto stuck = pipeline.submit(request_of(0), {.stop = source.get_token()});
  hold.wait_until_held();
  source.request_stop();
  pipeline.close();
  CHECK(kind_of_error([&] { stuck.get(); }) == ErrorKind::Cancelled);
  hold.release();
}

TEST_CASE("requests that are enqueued return at once, and start in order as room comes") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module()}).build({.in_flight = 1});
  for (const float x : {0.F, 1.F, 2.F, 3.F}) {
    pipeline.submit(request_of(x), {.when_full = WhenFull::Enqueue});
  }
  hold.release();
  pipeline.drain();
  CHECK(hold.seen() == std::vector<float>{0, 1, 2, 3});
}

TEST_CASE("what is stopped beforehand never runs, and a function can see a stop and give up") {
  for (const ExecutorKind executor : both_executors) {
    std::stop_source source;
    int calls = 0;
    const Module patient = relay([&](float) {
      ++calls;
      CHECK_FALSE(current_call().is_stopped);
      source.request_stop();
      CHECK(current_call().is_stopped);
    });
    Pipeline pipeline = chain({patient, patient}).build({.executor = executor});
    const auto run = [&](const RequestOptions& options) {
      return kind_of_error([&] { pipeline.run(request_of(1), options); });
    };
    CHECK(run(due_in(-1ms)) == ErrorKind::TimedOut);
    CHECK(run({.stop = source.get_token()}) == ErrorKind::Cancelled);
    CHECK(run({.stop = source.get_token()}) == ErrorKind::Cancelled);
    pipeline.drain();
    CHECK_EQ(calls, 1);
  }
}

TEST_CASE("a result that only waits for earlier ones is given when it is cancelled") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module(0)}).build({.threads = 2, .in_flight = 3});
  pipeline.submit(request_of(0));
  const std::stop_source source;
  auto done = pipeline.submit(request_of(1), {.stop = source.get_token()});
  hold.wait_until_held();
  hold.wait_until_seen(1);      // TBB may start the runs that wait for a thread in any order.
  pipeline.run(request_of(2));  // On the one free thread, so after the second has ended.
  source.request_stop();
  CHECK_EQ(answer_of(std::move(done)), 1);
  hold.release();
}

TEST_CASE("a stage does not read borrowed memory after its request has been answered") {
  Hold hold(0);
  float read = 0;
  const auto late_read = [&](const Tensors& inputs) {
    hold.pass(0);
    read = inputs.at("x").values<float>()[0];
    return Tensors{{"y", inputs.at("x")}};
  };
  Pipeline pipeline = load(Module::function({vector_port("x")}, {vector_port("y")}, late_read));
  float memory = 7;
  const std::stop_source source;
  auto result = pipeline.submit({{"x", Tensor::borrow(ElementType::Float32, {1}, &memory)}},
                                {.stop = source.get_token()});
  hold.wait_until_held();
  source.request_stop();
  result.wait();
  memory = -1;
  hold.release();
  pipeline.drain();
  CHECK_EQ(read, 7);
}

TEST_CASE("random cancels, deadlines, drops and failures leak no state, in or between streams") {
  const Module flaky = relay(
      [](float left) {
        if (static_cast<int>(left) % 11 == 0) {
          throw Error("unlucky");
        }
      },
      0);
  Pipeline pipeline = countdown(identity(), flaky).build({.threads = 4, .in_flight = 12});
  std::array streams{pipeline.open_stream(), pipeline.open_stream(), pipeline.open_stream()};
  std::mt19937 engine(7);
  std::vector<std::stop_source> sources(6000);
  std::vector<std::future<Tensors>> results;
  const auto amount = [](std::size_t number) { return static_cast<float>(number % 7 + 1); };
  for (std::size_t number = 0; number < sources.size(); ++number) {
    RequestOptions options =
        engine() % 5 == 0 ? due_in(std::chrono::microseconds(engine() % 600)) : RequestOptions();
    options.stop = sources[number].get_token();
    options.when_full = engine() % 5 == 0 ? WhenFull::DropOldest : WhenFull::Wait;
    results.push_back(streams.at(number % 3).submit(request_of(amount(number)), options));
    if (engine() % 4 == 0) {
      sources[number - std::min<std::size_t>(number, engine() % 12)].request_stop();
    }
  }
  std::array<float, 3> left{1000, 1000, 1000};
  std::map<ErrorKind, int> errors;
  int wrong = 0;
  for (std::size_t number = 0; number < results.size(); ++number) {
    try {
      const float answer = answer_of(std::move(results[number]));
      wrong += answer != (left.at(number % 3) -= amount(number));
    } catch (const Error& error) {
      ++errors[error.kind()];
    }
  }
  CHECK_EQ(wrong, 0);
  CHECK_LT(left[0], 1000);
  CHECK_GT(errors[ErrorKind::Cancelled], 0);
  pipeline.drain();
  CHECK_EQ(pipeline.bytes_in_flight(), 0);
}

TEST_CASE("a pipeline starts, is cancelled and starts again a thousand times") {
  const auto split = [](const Tensors& inputs) { return std::vector(5, inputs); };
  const Pipeline original =
      Builder()
          .add("split", Module::fan_out({vector_port("x")}, {vector_port("x")}, split))
          .add("each", affine(2, 0))
          .add("all", Module::gather({vector_port("y")}))
          .input("x", {"split.x"})
          .connect("split.x", "each.x")
          .connect("each.y", "all.y")
          .output("y", "all.y")
          .build({.in_flight = 4});
  int wrong = 0;
  for (int round = 0; round < 1000; ++round) {
    Pipeline pipeline = original.clone();
    const std::stop_source source;
    std::vector<std::future<Tensors>> results;
    for (int number = 0; number <= round % 6; ++number) {
      results.push_back(pipeline.submit(request_of(1), {.stop = source.get_token()}));
    }
    source.request_stop();
    if (round % 2 == 0) {
      wrong += answer_of(pipeline.submit(request_of(4))) != 8;
    }
    for (auto& result : results) {
      const auto kind = kind_of_error([&] { wrong += answer_of(std::move(result)) != 2; });
      wrong += kind && kind != ErrorKind::Cancelled;
    }
  }
  CHECK_EQ(wrong, 0);
}

}  // namespace
}  // namespace stagewise::test
