// Order, threads, cores and batches.

#include <sched.h>

#include <latch>
#include <thread>

#include "tests/libpipeline/compose/modules.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a tracker sees each stream in order, past requests that fail or do not ask for it") {
  const Module jitter = relay(
      [](float number) {
        const auto whole = static_cast<int>(number);
        std::this_thread::sleep_for(std::chrono::microseconds(whole * 37 % 5 == 0 ? 300 : 0));
        if (whole % 13 == 0) {
          throw Error("lost");
        }
      },
      0);
  std::mutex mutex;
  std::map<std::uint64_t, std::vector<float>> seen;
  const Module tracker = relay([&](float number) {
    const std::lock_guard lock(mutex);
    seen[current_call().stream].push_back(number);
  });
  Pipeline pipeline = chain({jitter, tracker.with({.concurrency = 0, .in_order = true})})
                          .output("early", "m0.y")
                          .build({.threads = 4, .in_flight = 32});
  std::array streams{pipeline.open_stream(), pipeline.open_stream()};
  std::array<std::vector<float>, 3> expected;
  for (int number = 0; number < 900; ++number) {
    const bool is_tracked = number % 7 != 0;
    pipeline.submit(request_of(static_cast<float>(number)),
                    {.outputs = {is_tracked ? "y" : "early"},
                     .stream = number % 3 == 0 ? nullptr : &streams.at(number % 3 - 1)});
    if (is_tracked && number % 13 != 0) {
      expected.at(number % 3).push_back(static_cast<float>(number));
    }
  }
  streams[0].reset();
  streams[0].submit(request_of(1));
  pipeline.drain();
  std::vector<std::vector<float>> by_stream;
  by_stream.reserve(seen.size());
  for (const auto& [stream, numbers] : seen) {
    by_stream.push_back(numbers);
  }
  CHECK(by_stream == std::vector<std::vector<float>>{expected[0], expected[1], expected[2], {1}});
}

TEST_CASE("a function that blocks holds no compute thread") {
  std::latch all_blocked(6);
  const Module waiting = relay([&](float) { all_blocked.arrive_and_wait(); });
  Pipeline pipeline =
      chain({affine(1, 1), waiting.with({.concurrency = 6, .runs_on = RunsOn::BlockingThread})})
          .build({.threads = 1});
  for (int number = 0; number < 5; ++number) {
    pipeline.submit(request_of(0));
  }
  CHECK_EQ(answer_of(pipeline.submit(request_of(1))), 2);
}

TEST_CASE("a function in its handler needs no compute thread") {
  Hold hold(0);
  Pipeline pipeline = chain({hold.module()})
                          .add("quick", identity().with({.runs_on = RunsOn::Handler}))
                          .connect("x", "quick.x")
                          .output("z", "quick.y")
                          .build({.threads = 1});
  pipeline.submit(request_of(0));
  hold.wait_until_held();
  CHECK_RIGHT(pipeline.run(request_of(4), {.outputs = {"z"}}), {{"z", floats({4})}});
  hold.release();
}

std::vector<int> allowed_cores() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) {
      cores.push_back(core);
    }
  }
  return cores;
}

TEST_CASE("a module runs on its own cores, and leaves other modules and the caller unbound") {
  const std::vector<int> all = allowed_cores();
  const std::vector<int> last{all.back()};
  std::atomic<int> misplaced = 0;
  const Module bound = relay([&](float) { misplaced += allowed_cores() != last; });
  const Module unbound = relay([&](float) { misplaced += allowed_cores() != all; });
  for (const ExecutorKind executor : both_executors) {
    Pipeline pipeline = chain({bound.with({.cores = last}), unbound,
                               bound.with({.runs_on = RunsOn::BlockingThread, .cores = last})})
                            .build({.executor = executor});
    for (int number = 0; number < 200; ++number) {
      pipeline.submit(request_of(0));
    }
  }
  CHECK_EQ(misplaced.load(), 0);
  CHECK(allowed_cores() == all);
  CHECK_REFUSED(bound.with({.cores = {100'000}}), "core 100000 is not among");
}

TensorInfo table_port(std::string name) {
  return {std::move(name), ElementType::Float32, Shape{free_size, free_size}};
}

Tensors table_of(std::int64_t rows, const std::vector<float>& values) {
  return {{"x", Tensor::of<float>({rows, std::ssize(values) / rows}, values)}};
}

/// y = x, in batches whose shapes it notes. It fails for a 13.
Module noting(std::vector<Shape>& shapes, const Batching& batching) {
  const auto function = [&shapes](const Tensors& inputs) {
    shapes.push_back(inputs.at("x").shape());
    if (std::ranges::count(inputs.at("x").values<float>(), 13) > 0) {
      throw Error("unlucky");
    }
    return Tensors{{"y", inputs.at("x")}};
  };
  return Module::function({table_port("x")}, {table_port("y")}, function, {.batching = batching});
}

/// Submits them all, and checks that each comes back as it was, or fails if it holds a 13.
void check_echoes(Pipeline& pipeline, const std::vector<Tensors>& requests) {
  std::vector<std::future<Tensors>> results(requests.size());
  std::ranges::transform(requests, results.begin(),
                         [&](const Tensors& request) { return pipeline.submit(request); });
  for (std::size_t number = 0; number < requests.size(); ++number) {
    const Tensor& x = requests[number].at("x");
    if (x.values<float>()[0] == 13) {
      CHECK_REFUSED(results[number].get(), "unlucky");
    } else {
      CHECK_RIGHT(results[number].get().at("y"), x);
    }
  }
}

TEST_CASE("requests of equal other sizes are batched, and a failed batch runs again singly") {
  std::vector<Shape> shapes;
  Pipeline pipeline = load(noting(shapes, {.size = 2, .delay = 1h}));
  check_echoes(pipeline, {table_of(1, {1, 2}), table_of(1, {1, 2, 3}), table_of(2, {3, 4, 5, 6}),
                          table_of(1, {4, 5, 6})});
  check_echoes(pipeline, {table_of(1, {13}), table_of(1, {2})});
  CHECK(shapes == std::vector<Shape>{{3, 2}, {2, 3}, {2, 1}, {1, 1}, {1, 1}});
  CHECK_EQ(pipeline.stage_loads()[0].requests, 6);
}

TEST_CASE("large batches fill though requests of many sizes come in turn") {
  constexpr std::int64_t size = 256;
  std::vector<Shape> shapes;
  Pipeline pipeline = load(noting(shapes, {.size = size, .delay = 1h}), {.in_flight = 4 * size});
  std::vector<Tensors> requests(6 * size);
  for (int number = 0; number < 6 * size; ++number) {
    requests[number] = table_of(1, std::vector(1 + number % 3, static_cast<float>(-number)));
  }
  check_echoes(pipeline, requests);
  CHECK(shapes ==
        std::vector<Shape>{{size, 1}, {size, 2}, {size, 3}, {size, 1}, {size, 2}, {size, 3}});
}

TEST_CASE("a batch that does not fill runs after its delay, or at once under the linear executor") {
  std::vector<Shape> shapes;
  Pipeline timed = load(noting(shapes, {.size = 8, .delay = 2ms}));
  check_echoes(timed, {table_of(1, {1})});
  check_echoes(timed, {table_of(1, {2})});
  Pipeline linear =
      load(noting(shapes, {.size = 8, .delay = 1h}), {.executor = ExecutorKind::Linear});
  check_echoes(linear, {table_of(1, {3})});
  CHECK_EQ(shapes.size(), 3);
}

TEST_CASE("padding merges other sizes, along any axis, and is cut off again") {
  std::vector<Shape> shapes;
  Pipeline pipeline = load(noting(shapes, {.size = 2,
                                           .delay = 1h,
                                           .inputs = {{"x", {.axis = 1, .padding = 0}}},
                                           .outputs = {{"y", {.axis = 1, .padded_like = "x"}}}}));
  check_echoes(pipeline, {table_of(3, {1, 2, 3}), table_of(2, {4, 5, 6, 7})});
  CHECK(shapes == std::vector<Shape>{{3, 3}});
}

TEST_CASE(
    "a model's batch keeps apart other weights and other shared values, and holds the padding") {
  const OperatorGraph graph{.inputs = {table_port("x"), vector_port("shift")},
                            .weights = {{"factor", floats({2})}, {"last", integers({1})}},
                            .nodes = {{"ReduceMin", {"x", "last"}, {"least"}},
                                      {"Mul", {"least", "factor"}, {"scaled"}},
                                      {"Add", {"scaled", "shift"}, {"y"}}},
                            .outputs = {"y"}};
  const Batching batching{.size = 2,
                          .delay = 1h,
                          .inputs = {{"x", {.padding = 1000}}, {"shift", {.axis = std::nullopt}}},
                          .outputs = {{"y", {}}}};
  Pipeline pipeline = Builder()
                          .add("m", Module::operators(graph, {.batching = batching}))
                          .input("x", {"m.x"})
                          .input("shift", {"m.shift"})
                          .output("y", "m.y")
                          .parameters("p", "m", {"factor"})
                          .build({.in_flight = 8});
  std::vector<std::future<Tensors>> results;
  for (const float factor : {2.0F, 3.0F}) {
    for (const auto& row : {std::vector<float>{5}, std::vector<float>{9, 7}}) {
      for (const float shift : {0.0F, 100.0F}) {
        results.push_back(
            pipeline.submit({{"x", table_of(1, row).at("x")}, {"shift", floats({shift})}}));
      }
    }
    pipeline.set_params("p", {{"factor", floats({factor + 1})}});
  }
  std::vector<float> answers(results.size());
  std::ranges::transform(results, answers.begin(),
                         [](auto& result) { return answer_of(std::move(result)); });
  CHECK(answers == std::vector<float>{10, 110, 14, 114, 15, 115, 21, 121});
}

TEST_CASE("options that cannot work are refused by name") {
  const OperatorGraph fixed{.inputs = {{"x", ElementType::Float32, Shape{1, 3}}},
                            .nodes = {{"Neg", {"x"}, {"y"}}},
                            .outputs = {"y"}};
  CHECK_REFUSED(Module::operators(fixed, {.batching = {.size = 4}}),
                R"(input "x" is float32 [1, 3], with a fixed batch size of 1)");
  std::vector<Shape> shapes;
  CHECK_REFUSED(noting(shapes, {.size = 0}), "batch size is 0");
  CHECK_REFUSED(noting(shapes, {.size = 2, .inputs = {{"z", {}}}}), R"(names input "z")");
  CHECK_REFUSED(noting(shapes, {.size = 2, .inputs = {{"x", {.axis = 2}}}}), "has no axis 2");
  CHECK_REFUSED(noting(shapes, {.size = 2, .inputs = {{"x", {.padding = 0}}}}),
                R"(padding may change the free sizes of output "y")");
  CHECK_REFUSED(affine(1, 1).with({}), "only a function");

  const auto split = [](const Tensors& inputs) {
    return std::vector{Tensors{{"y", inputs.at("x")}}};
  };
  CHECK_REFUSED(chain({Module::fan_out({vector_port("x")}, {vector_port("y")}, split),
                       identity().with({.in_order = true})})
                    .build(),
                R"(module "m1" asks to see each stream in order, but runs for each item of "m0")");
}

}  // namespace
}  // namespace stagewise::test
