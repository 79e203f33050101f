// Bounds, and the ways of getting results. Stages are held with latches, and nothing is timed.

#include <latch>
#include <thread>

#include "tests/libpipeline/compose/modules.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t floats_in_block = 1 << 14;
constexpr std::int64_t block = 4 * floats_in_block;

Tensors block_of(float first, std::int64_t blocks = 1) {
  Tensor tensor(ElementType::Float32, {blocks * floats_in_block});
  tensor.values<float>()[0] = first;
  return {{"x", tensor}};
}

float first_of(const Result& result) {
  return result.outputs.at("y").values<float>()[0];
}

TEST_CASE(
    "a thousand requests can be submitted before any is read, and their results stay intact") {
  for (const ExecutorKind executor : both_executors) {
    Pipeline pipeline = chain({affine(2, 1), identity()}).build({.executor = executor});
    Queue queue = pipeline.open_queue();
    std::vector<std::future<Tensors>> futures;
    for (int number = 0; number < 1000; ++number) {
      futures.push_back(pipeline.submit(request_of(static_cast<float>(number))));
      queue.push(request_of(static_cast<float>(-number)));
    }
    pipeline.close();
    int wrong = 0;
    for (int number = 0; number < 1000; ++number) {
      const NumberedResult pulled = queue.pop().value();
      wrong += pulled.number != static_cast<std::uint64_t>(number) ||
               first_of(pulled) != static_cast<float>(1 - 2 * number) ||
               answer_of(std::move(futures[number])) != static_cast<float>(1 + 2 * number);
    }
    CHECK_EQ(wrong, 0);
    CHECK_FALSE(queue.pop());
    CHECK_EQ(pipeline.bytes_in_flight(), 0);
    CHECK(kind_of_error([&] { pipeline.submit(request_of(0)); }) == ErrorKind::Closed);
    CHECK(kind_of_error([&] { queue.push(request_of(0)); }) == ErrorKind::Closed);
  }
}

TEST_CASE("a slow replica reorders nothing, unless completion order is asked for") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module(0)}).build({.threads = 4, .in_flight = 8});
  Queue in_order = pipeline.open_queue();
  Queue as_done = pipeline.open_queue(Order::Completion);
  std::vector<float> called;
  for (const float value : {0.0F, 1.0F}) {
    in_order.push(request_of(value));
    as_done.push(request_of(value));
    pipeline.submit(request_of(value),
                    [&](const Result& done) { called.push_back(first_of(done)); });
  }
  CHECK_EQ(as_done.pop()->number, 1);
  CHECK_EQ(pipeline.run(request_of(5)).size(), 1);
  CHECK_EQ(answer_of(pipeline.open_stream().submit(request_of(6))), 6);
  CHECK_FALSE(in_order.try_pop());
  hold.release();
  pipeline.drain();
  CHECK(called == std::vector{0.0F, 1.0F});
  CHECK_EQ(first_of(*in_order.try_pop()), 0);
  CHECK_EQ(first_of(*in_order.try_pop()), 1);
  CHECK_EQ(as_done.try_pop()->number, 0);
}

TEST_CASE("a callback may submit, and even wait, with the pipeline at its bounds") {
  for (const ExecutorKind executor : both_executors) {
    Pipeline pipeline =
        chain({affine(1, 1)}).build({.in_flight = 1, .in_flight_bytes = 64, .executor = executor});
    int calls = 0;
    Callback go_on = [&](const Result& result) {
      ++calls;
      if (const float depth = first_of(result); depth < 12) {
        pipeline.submit(request_of(depth + 1), go_on);
        pipeline.submit({{"x", pipeline.run(request_of(depth)).at("y")}}, go_on);
      }
    };
    pipeline.submit(request_of(-1), go_on);
    pipeline.drain();
    CHECK_EQ(calls, 127);
    CHECK_EQ(pipeline.in_flight(), 0);
  }
}

TEST_CASE("a callback gets errors, its own reach drain, and it may destroy the pipeline") {
  std::optional<Pipeline> pipeline = chain({identity()}).build();
  pipeline->submit({}, [](const Result& result) { throw Error(result.error.value()); });
  CHECK_REFUSED(pipeline->drain(), R"(missing input "x")");
  pipeline->drain();

  std::latch submitted(1);
  std::latch destroyed(1);
  pipeline->submit(request_of(1), [&](const Result&) {
    submitted.wait();
    pipeline.reset();
    destroyed.count_down();
  });
  auto later = pipeline->submit(request_of(2));
  submitted.count_down();
  destroyed.wait();
  CHECK_EQ(answer_of(std::move(later)), 2);
}

TEST_CASE("a full pipeline refuses, by requests or by bytes, and a larger request runs alone") {
  const RequestOptions refuse{.when_full = WhenFull::Refuse};
  for (const Options& bound :
       {Options{.in_flight = 2}, Options{.in_flight = 9, .in_flight_bytes = 2 * block}}) {
    Hold hold(0);
    Pipeline pipeline = chain({hold.module()}).build(bound);
    Queue queue = pipeline.open_queue();
    queue.push(block_of(0), refuse);
    queue.push(block_of(1), refuse);
    CHECK(kind_of_error([&] { queue.push(block_of(2), refuse); }) == ErrorKind::Full);
    CHECK_EQ(pipeline.in_flight(), 2);
    hold.release();
    CHECK_EQ(first_of(*queue.pop()), 0);
    CHECK_EQ(first_of(*queue.pop()), 1);
    queue.push(block_of(3, 5), refuse);
    CHECK_EQ(first_of(*queue.pop()), 3);
  }
}

TEST_CASE("the oldest waiting request is dropped for a new one, but none that chose to wait") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module()}).build({.in_flight = 4});
  const RequestOptions live{.when_full = WhenFull::DropOldest};
  std::vector<std::future<Tensors>> frames;
  frames.push_back(pipeline.submit(request_of(0), live));
  hold.wait_until_held();
  auto patient = pipeline.submit(request_of(100));
  for (int number = 1; number < 50; ++number) {
    frames.push_back(pipeline.submit(request_of(static_cast<float>(number)), live));
  }
  for (int number = 1; number < 48; ++number) {
    REQUIRE(is_ready(frames[number]));
    CHECK(kind_of_error([&] { frames[number].get(); }) == ErrorKind::Dropped);
  }
  hold.release();
  CHECK_EQ(answer_of(std::move(patient)), 100);
  CHECK_EQ(answer_of(std::move(frames[49])), 49);
  CHECK(hold.seen() == std::vector<float>{0, 100, 48, 49});
}

TEST_CASE("with every place begun, the newest frame waits at the door") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module()}).build({.in_flight = 1});
  Queue queue = pipeline.open_queue();
  queue.push(request_of(0));
  hold.wait_until_held();
  for (const float frame : {1.0F, 2.0F, 3.0F}) {
    queue.push(request_of(frame), {.when_full = WhenFull::DropOldest});
  }
  hold.release();
  CHECK_EQ(first_of(*queue.pop()), 0);
  CHECK(queue.pop()->error->kind() == ErrorKind::Dropped);
  CHECK(queue.pop()->error->kind() == ErrorKind::Dropped);
  CHECK_EQ(first_of(*queue.pop()), 3);
}

TEST_CASE("a reader that stops holds up the producer, and an expanding stage, at the byte bound") {
  for (const bool expands : {false, true}) {
    std::atomic<int> made = 0;
    std::latch filled(6);
    const auto make = [&](const Tensors& inputs) {
      if (++made <= 6) {
        filled.count_down();
      }
      return Tensors{{"y", block_of(inputs.at("x").values<float>()[0]).at("x")}};
    };
    Pipeline pipeline =
        chain({Module::function({vector_port("x")}, {vector_port("y")}, make), identity()})
            .build({.in_flight = 100, .in_flight_bytes = 8 * block});
    Queue queue = pipeline.open_queue();
    const std::jthread producer([&] {
      for (int number = 0; number < 100; ++number) {
        const auto value = static_cast<float>(number);
        queue.push(expands ? request_of(value) : block_of(value));
      }
      queue.close();
    });
    filled.wait();
    std::this_thread::sleep_for(100ms);  // Only gives an overrun the chance to show.
    CHECK_LE(made.load(), 9);
    float expected = 0;
    while (const auto result = queue.pop()) {
      CHECK_EQ(first_of(*result), expected++);
    }
    CHECK_EQ(expected, 100);
  }
}

TEST_CASE("draining does not wait for a reader, and a queue that is destroyed frees its bytes") {
  const auto expand = [](const Tensors&) { return Tensors{{"y", block_of(0).at("x")}}; };
  Pipeline pipeline = chain({Module::function({vector_port("x")}, {vector_port("y")}, expand)})
                          .build({.in_flight = 20, .in_flight_bytes = 2 * block});
  {
    Queue queue = pipeline.open_queue();
    for (int number = 0; number < 20; ++number) {
      queue.push(request_of(0), {.when_full = WhenFull::DropOldest});
    }
    pipeline.drain();
    CHECK_EQ(pipeline.in_flight(), 0);
    CHECK_GE(pipeline.bytes_in_flight(), 2 * block);
  }
  CHECK_EQ(pipeline.bytes_in_flight(), 0);
}

TEST_CASE("every subset of the outputs completes, and runs only the stages that it needs") {
  const std::vector<std::string> names{"a", "b", "both", "x again"};
  for (const ExecutorKind executor : both_executors) {
    std::atomic<int> left_runs = 0;
    std::atomic<int> right_runs = 0;
    Pipeline pipeline = Builder()
                            .add("left", relay([&](float) { ++left_runs; }))
                            .add("right", relay([&](float) { ++right_runs; }))
                            .add("triple", affine(3, 0))
                            .add("join", subtract())
                            .input("x", {"left.x", "right.x"})
                            .connect("left.y", "triple.x")
                            .connect("triple.y", "join.a")
                            .connect("right.y", "join.b")
                            .output("a", "triple.y")
                            .output("b", "right.y")
                            .output("both", "join.y")
                            .output("x again", "x")
                            .build({.executor = executor});
    const std::vector<float> values{15, 5, 10, 5};
    for (unsigned subset = 1; subset < 16; ++subset) {
      RequestOptions options;
      Tensors expected;
      for (unsigned bit = 0; bit < 4; ++bit) {
        if ((subset >> bit & 1U) != 0) {
          options.outputs.push_back(names[bit]);
          expected[names[bit]] = floats({values[bit]});
        }
      }
      CHECK_RIGHT(pipeline.run(request_of(5), options), expected);
      CHECK_EQ(left_runs.exchange(0), (subset & 0b101U) != 0 ? 1 : 0);
      CHECK_EQ(right_runs.exchange(0), (subset & 0b110U) != 0 ? 1 : 0);
    }
    CHECK_REFUSED(pipeline.run(request_of(5), {.outputs = {"c"}}), R"(unknown output "c")");
  }
}

TEST_CASE("a stepper keeps its inputs between runs, and gives the outputs in order") {
  Pipeline pipeline = load(subtract());
  Stepper stepper = pipeline.open_stepper();
  CHECK_REFUSED(stepper.get_output(), "no output to get");
  CHECK_REFUSED(stepper.get_input("a"), "has not been set");
  CHECK_REFUSED(stepper.set_input("c", floats({1})), R"(the inputs are "a", "b")");
  CHECK_REFUSED(stepper.set_input("a", integers({1})), "must be float32");
  Tensor buffer = floats({1});
  stepper.set_input("b", buffer);
  for (const float value : {10.0F, 20.0F}) {
    buffer.values<float>()[0] = value;
    stepper.set_input("a", buffer);
    stepper.run();
  }
  CHECK_RIGHT(stepper.get_input("b"), floats({1}));
  CHECK_EQ(stepper.in_flight(), 2);
  CHECK_RIGHT(stepper.get_output(), {{"y", floats({9})}});
  pipeline.drain();
  CHECK(stepper.has_output());
  CHECK_RIGHT(stepper.get_output(), {{"y", floats({19})}});
  CHECK_FALSE(stepper.has_output());
}

}  // namespace
}  // namespace stagewise::test
