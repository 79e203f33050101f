#include <latch>
#include <thread>

#include "tests/libpipeline/compose/modules.hpp"

namespace stagewise::test {
namespace {

TEST_CASE("a diamond with uneven delays answers each of 10,000 requests once, in order") {
  constexpr int requests = 10'000;
  std::atomic<int> calls = 0;
  const auto delay = [&](unsigned salt) {
    return [&calls, salt](float number) {
      ++calls;
      const unsigned draw = (static_cast<unsigned>(number) + salt) * 2654435761U >> 24;
      std::this_thread::sleep_for(std::chrono::microseconds(draw < 32 ? 8 * draw : 0));
    };
  };
  Builder builder = chain({affine(3, 0), relay(delay(1), 0)});
  Pipeline pipeline = Builder()
                          .add("left", Module::pipeline(builder))
                          .add("right", relay(delay(77), 3))
                          .add("join", subtract())
                          .input("x", {"left.x", "right.x"})
                          .connect("left.y", "join.a")
                          .connect("right.y", "join.b")
                          .output("y", "join.y")
                          .build({.threads = 8, .in_flight = 128});
  std::vector<std::future<Tensors>> results(requests);
  int overtaken = 0;
  for (int number = 0; number < requests; ++number) {
    results[number] = pipeline.submit(request_of(static_cast<float>(number)));
    overtaken += number >= 64 && is_ready(results[number - 63]) && !is_ready(results[number - 64]);
  }
  int wrong = 0;
  for (int number = 0; number < requests; ++number) {
    wrong += answer_of(std::move(results[number])) != static_cast<float>(2 * number);
  }
  CHECK_EQ(wrong, 0);
  CHECK_EQ(overtaken, 0);
  CHECK_EQ(calls.load(), 2 * requests);
}

TEST_CASE("a function is serial, across stages and clones too, unless it says otherwise") {
  std::atomic<int> inside = 0;
  std::atomic<int> collisions = 0;
  const Module serial = relay([&](float) {
    collisions += ++inside > 1;
    std::this_thread::yield();
    --inside;
  });
  {
    Pipeline pipeline = chain({serial, serial}).build({.threads = 4});
    Pipeline twin = pipeline.clone();
    for (int number = 0; number < 500; ++number) {
      pipeline.submit(request_of(0));
      twin.submit(request_of(0));
    }
  }
  CHECK_EQ(collisions.load(), 0);

  std::latch both(2);
  Pipeline pipeline =
      chain({relay([&](float) { both.arrive_and_wait(); }, 2)}).build({.threads = 2});
  auto first = pipeline.submit(request_of(1));
  CHECK_EQ(answer_of(pipeline.submit(request_of(2))), 2);
  CHECK_EQ(answer_of(std::move(first)), 1);
}

TEST_CASE("requests that wait for a serial function hold no compute thread") {
  std::latch release(1);
  std::latch others_ran(5);
  Builder builder = chain({relay([&](float) { release.wait(); })});
  builder.add("other", relay([&](float) { others_ran.count_down(); }))
      .connect("x", "other.x")
      .output("z", "other.y");
  Pipeline pipeline = builder.build({.threads = 2, .in_flight = 5});
  for (int number = 0; number < 4; ++number) {
    pipeline.submit(request_of(0));
  }
  auto last = pipeline.submit(request_of(9));
  others_ran.wait();
  release.count_down();
  CHECK_EQ(answer_of(std::move(last)), 9);
}

TEST_CASE("a request keeps the weights that it was submitted with, however late it runs") {
  std::latch release(1);
  Pipeline pipeline =
      chain({relay([&](float) { release.wait(); }), affine(2, 1)}).parameters("p", "m1").build();
  auto before = pipeline.submit(request_of(1));
  Tensor factor = floats({20});
  pipeline.set_params("p", {{"factor", factor}, {"offset", floats({10})}});
  factor.values<float>()[0] = -1;
  auto after = pipeline.submit(request_of(1));
  pipeline.set_params("p", {{"offset", floats({500})}});
  auto last = pipeline.submit(request_of(1));
  release.count_down();
  CHECK_EQ(answer_of(std::move(before)), 3);
  CHECK_EQ(answer_of(std::move(after)), 30);
  CHECK_EQ(answer_of(std::move(last)), 520);
  CHECK_EQ(pipeline.stage_loads().at(2).requests, 3);
}

TEST_CASE("no request sees a mixture of weights while they keep changing") {
  Pipeline pipeline = chain({affine(0, 0)}).parameters("p", "m0").build({.in_flight = 16});
  const std::jthread updater([&](const std::stop_token& stop) {
    for (int version = 1; !stop.stop_requested(); version = version % 1000 + 1) {
      const auto value = static_cast<float>(version);
      pipeline.set_params("p", {{"factor", floats({value})}, {"offset", floats({-value})}});
    }
  });
  std::vector<std::future<Tensors>> results(3000);
  for (auto& result : results) {
    result = pipeline.submit(request_of(1));
  }
  int mixed = 0;
  for (auto& result : results) {
    mixed += answer_of(std::move(result)) != 0;
  }
  CHECK_EQ(mixed, 0);
}

TEST_CASE("a wrong update changes nothing, and a clone's updates are its own") {
  Pipeline pipeline = chain({affine(2, 1)}).parameters("p", "m0", {"factor"}).build();
  CHECK_REFUSED(pipeline.set_params("q", {}), R"(the groups are "p")");
  CHECK_REFUSED(pipeline.set_params("p", {{"factor", floats({9})}, {"offset", floats({9})}}),
                R"(the weights are "factor")");
  CHECK_REFUSED(pipeline.set_params("p", {{"factor", floats({9, 9})}}), "but must be float32 [1]");
  Pipeline twin = pipeline.clone();
  twin.set_params("p", {{"factor", floats({5})}});
  CHECK_EQ(answer_of(pipeline.submit(request_of(1))), 3);
  CHECK_EQ(answer_of(twin.clone().submit(request_of(1))), 6);
  CHECK_EQ(twin.stage_loads().at(0).requests, 0);
}

}  // namespace
}  // namespace stagewise::test
