// Everything at once, with faults that overlap.

#include <cmath>
#include <csignal>
#include <random>
#include <thread>

#include "tests/libpipeline/remote/spread.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

/// "y" counts down by each x that succeeded. "z" is x, times and plus the group "g".
Builder everything() {
  const Module batched = Module::operators(
      {.inputs = {vector_port("x")}, .nodes = {{"Abs", {"x"}, {"y"}}}, .outputs = {"y"}},
      {.batching = {3, 200us}});
  return countdown(batched, test_module("pass").with({.in_order = true}))
      .add("here", identity())
      .add("split", test_module("split"))
      .add("scale", affine(1, 1))
      .add("all", Module::gather({{"y", ElementType::Float32, Shape{1}}}))
      .connect("x", "here.x")
      .connect("here.y", "split.x")
      .connect("split.y", "scale.x")
      .connect("scale.y", "all.y")
      .parameters("g", "scale")
      .output("z", "all.y");
}

/// Bursts of requests on one stream, some of which have a deadline that they may miss. Returns what
/// was first wrong.
std::string use_stream(Pipeline& pipeline, unsigned seed, const std::stop_token& stop) {
  std::mt19937 random(seed);
  Stream stream = pipeline.open_stream();
  for (float left = 1000; !stop.stop_requested();) {
    std::vector<std::future<Tensors>> results(1 + random() % 6);
    for (auto& result : results) {
      RequestOptions options;
      if (random() % 4 == 0) {
        options.deadline = std::chrono::steady_clock::now() + 1us * (random() % 3000);
      }
      result = stream.submit(request_of(2), options);
    }
    for (auto& result : results) {
      try {
        const Tensors outputs = result.get();
        left -= 2;
        // Two versions' weights would not give a multiple of 3.
        const float z = outputs.at("z").values<float>()[0];
        if (values_of(outputs)[0] != left || std::fmod(z, 3) != 0) {
          return fmt::format("y is {} for {}, and z is {}", values_of(outputs)[0], left, z);
        }
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::TimedOut) {
          return error.what();
        }
      }
    }
  }
  return "";
}

TEST_CASE("streams, deadlines, new weights and reports go on through faults that overlap") {
  Farm farm(4);
  Pipeline pipeline = everything().build(
      farm.options({.failover = {.local_fallback = true, .tries = 100, .silence = 500ms}}));
  std::stop_source source;
  std::vector<std::future<std::string>> users;
  for (const unsigned seed : {1, 2, 3}) {
    users.push_back(
        std::async(std::launch::async, use_stream, std::ref(pipeline), seed, source.get_token()));
  }
  users.push_back(std::async(std::launch::async, [&] {
    for (float version = 1; !source.stop_requested(); std::this_thread::sleep_for(10ms)) {
      const Tensor weight = floats({version++});
      pipeline.start_profiling();
      pipeline.set_params("g", {{"factor", weight}, {"offset", weight}});
      pipeline.report();
    }
    return std::string();
  }));

  std::mt19937 random(4);
  const std::array signals{SIGKILL, SIGSTOP, SIGCONT, SIGTERM};
  for (int fault = 0; fault < 60; ++fault) {
    std::this_thread::sleep_for(1ms * (random() % 150));
    // Two stay, since a request that has lost two workers is not given to the last one.
    const std::size_t worker = 1 + random() % 2;
    random() % 2 == 0 ? farm.start(worker)
                      : farm.process(worker).signal(signals[random() % signals.size()]);
  }
  source.request_stop();
  for (auto& user : users) {
    CHECK_EQ(user.get(), "");
  }
  pipeline.drain();
  CHECK_GT(pipeline.stage_loads().back().requests, 0);
  CHECK_CONTAINS(farm.events(), "is lost");
}

}  // namespace
}  // namespace stagewise::test
