// No test here measures time. Stages wait for each other, so a run that lacks the overlap under
// test never ends, and CTest's timeout fails it.

#include <algorithm>
#include <latch>
#include <thread>

#include "actors/admission/entrance.hpp"
#include "actors/runtime/executors.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

/// Called in each run, with the stage's node and the number that it was given.
using Hook = std::function<void(const std::string& node, std::int64_t request)>;

/// Each operation is a stage that calls the hook, and passes on its inputs if they are all equal.
class HookedBackend : public Backend {
 public:
  HookedBackend(Hook hook, bool is_predictable)
      : hook_(std::move(hook)), is_predictable_(is_predictable) {}

  std::string name() const override { return "hooked"; }

  std::optional<std::string> decline(const Graph& /*graph*/,
                                     const Operation& /*operation*/) const override {
    return std::nullopt;
  }

  std::vector<FusionGroup> fusion_groups(const Graph& graph,
                                         const Facts& /*typical*/) const override {
    std::vector<FusionGroup> groups;
    for (const OperationIndex operation : graph.operations.indices()) {
      groups.push_back({{operation}, 1});
    }
    return groups;
  }

  std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& /*outputs*/,
                                         const Tuning& /*tuning*/) const override {
    return std::make_shared<Hooked>(graph.operations[OperationIndex(0)].name, hook_,
                                    is_predictable_);
  }

 private:
  struct Hooked : Program {
    Hooked(std::string name, Hook callback, bool claims)
        : node(std::move(name)), hook(std::move(callback)), predictable(claims) {}

    bool is_predictable() const override { return predictable; }

    std::vector<Value> run(const std::vector<Value>& inputs,
                           const RunContext& /*context*/) const override {
      const auto number = [](const Value& value) {
        return std::get<Tensor>(value).values<std::int64_t>()[0];
      };
      if (number(inputs.front()) != number(inputs.back())) {
        fail("the inputs of two requests were joined");
      }
      hook(node, number(inputs.front()));
      return {inputs.front()};
    }

    std::string node;
    Hook hook;
    bool predictable;
  };

  Hook hook_;
  bool is_predictable_;
};

/// x -> first -> last
Sketch chain() {
  Sketch model;
  model.output(model.named("last", "Step",
                           {model.named("first", "Step", {model.input("x", integers({0}))})}));
  return model;
}

/// x -> left, right -> last
Sketch diamond() {
  Sketch model;
  const auto x = model.input("x", integers({0}));
  model.output(model.named("last", "Step",
                           {model.named("left", "Step", {x}), model.named("right", "Step", {x})}));
  return model;
}

struct Rig {
  Rig(const Sketch& model, Hook hook, std::unique_ptr<Entrance> chosen, bool is_predictable = false)
      : entrance(std::move(chosen)) {
    const CompiledPlan compiled = compile_graph(
        model.simplified(), {std::make_shared<HookedBackend>(std::move(hook), is_predictable)},
        {.stages = 10});
    version = entrance->executor().install(std::make_shared<Topology>(compiled.plan, 1),
                                           compiled.programs);
  }

  std::future<Tensors> submit(std::int64_t request) const {
    return submit(Tensors{{"x", integers({request})}});
  }

  std::future<Tensors> submit(std::variant<Tensors, Failure> inputs, bool is_blocking = false,
                              bool is_brief = false) const {
    const auto promise = std::make_shared<std::promise<Tensors>>();
    const auto fulfil = [promise](Outcome outcome) {
      if (const auto* const failure = std::get_if<Failure>(&outcome)) {
        promise->set_exception(std::make_exception_ptr(Error(failure->message)));
      } else {
        promise->set_value(std::get<Tensors>(std::move(outcome)));
      }
    };
    const auto request = std::make_shared<Request>();
    request->version = version;
    std::future<Tensors> result = promise->get_future();
    entrance->submit({.request = request,
                      .inputs = std::move(inputs),
                      .is_blocking = is_blocking,
                      .is_brief = is_brief,
                      .receiver = fulfil});
    return result;
  }

  std::unique_ptr<Entrance> entrance;
  std::shared_ptr<const Version> version;
};

std::unique_ptr<Executor> make_actors(Executor::Services services) {
  return make_dataflow_executor(std::move(services));
}

std::unique_ptr<Entrance> actors(int threads, std::size_t in_flight,
                                 const MakeExecutor& make = make_actors) {
  auto entrance = std::make_unique<Entrance>(make, ComputePool::shared(threads),
                                             std::make_shared<Budget>(1 << 20));
  entrance->set_limit(in_flight);
  return entrance;
}

std::int64_t answer(std::future<Tensors> result) {
  return result.get().at("last").values<std::int64_t>()[0];
}

TEST_CASE("a lone blocking request for one predictable stage runs on its caller's thread") {
  Sketch single;
  single.output(single.named("last", "Step", {single.input("x", integers({0}))}));
  const auto runs_here = [](const Sketch& model, bool is_predictable, bool is_blocking) {
    std::atomic<std::thread::id> runner;
    const auto hook = [&](const std::string&, std::int64_t) {
      runner = std::this_thread::get_id();
    };
    const Rig rig(model, hook, actors(2, 4), is_predictable);
    CHECK_EQ(answer(rig.submit(Tensors{{"x", integers({7})}}, is_blocking)), 7);
    CHECK_EQ(rig.entrance->metrics().succeeded, 1);
    return runner == std::this_thread::get_id();
  };
  CHECK(runs_here(single, true, true));
  CHECK_FALSE(runs_here(single, true, false));
  CHECK_FALSE(runs_here(single, false, true));
  CHECK_FALSE(runs_here(chain(), true, true));
}

TEST_CASE("a brief request runs on its caller's thread alone, also beside others") {
  Sketch single;
  single.output(single.named("last", "Step", {single.input("x", integers({0}))}));
  std::latch release(1);
  std::thread::id runner;
  int parallelism = 0;
  const auto hook = [&](const std::string&, std::int64_t request) {
    if (request == 1) {
      release.wait();
    } else {
      runner = std::this_thread::get_id();
      parallelism = ComputePool::shared(4)->parallelism();
    }
  };
  const Rig rig(single, hook, actors(4, 4), true);
  std::future<Tensors> held = rig.submit(1);
  std::future<Tensors> brief = rig.submit(Tensors{{"x", integers({7})}}, false, true);
  CHECK_EQ(runner, std::this_thread::get_id());
  CHECK_EQ(parallelism, 1);
  release.count_down();
  CHECK_EQ(answer(std::move(held)) + answer(std::move(brief)), 8);
}

TEST_CASE("the first stage works on request 2 while the second holds request 1") {
  std::latch second_holds(1);
  std::latch first_has_worked(1);
  const auto hook = [&](const std::string& node, std::int64_t request) {
    if (node == "last" && request == 1) {
      second_holds.count_down();
      first_has_worked.wait();
    } else if (node == "first" && request == 2) {
      first_has_worked.count_down();
    }
  };
  const Rig rig(chain(), hook, actors(2, 2));
  auto one = rig.submit(1);
  second_holds.wait();
  CHECK_FALSE(is_ready(one));
  auto two = rig.submit(2);
  CHECK_EQ(answer(std::move(one)), 1);
  CHECK_EQ(answer(std::move(two)), 2);
}

TEST_CASE("the branches of one request run at the same time") {
  std::latch both(2);
  const auto hook = [&](const std::string& node, std::int64_t) {
    if (node != "last") {
      both.arrive_and_wait();
    }
  };
  CHECK_EQ(answer(Rig(diamond(), hook, actors(2, 1)).submit(7)), 7);
}

TEST_CASE("a result waits for earlier ones, and keeps its place among those in flight") {
  std::latch later_ones_done(2);
  std::latch release(1);
  std::atomic<bool> released = false;
  std::atomic<bool> admitted_early = false;
  const auto hook = [&](const std::string& node, std::int64_t request) {
    if (request == 0) {
      release.wait();
    } else if (request == 3) {
      admitted_early = admitted_early || !released;
    } else if (node == "last") {
      later_ones_done.count_down();
    }
  };
  const Rig rig(chain(), hook, actors(3, 3));
  std::array results{rig.submit(0), rig.submit(1), rig.submit(2)};
  auto beyond_the_bound = std::async(std::launch::async, [&] { return answer(rig.submit(3)); });
  later_ones_done.wait();
  // Not a measurement: it only gives a wrong order or a wrong admission the chance to show.
  CHECK(results[2].wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout);
  CHECK_FALSE(is_ready(results[1]));

  released = true;
  release.count_down();
  CHECK_EQ(answer(std::move(results[2])), 2);
  CHECK(is_ready(results[0]));
  CHECK_EQ(beyond_the_bound.get(), 3);
  CHECK_FALSE(admitted_early.load());
}

TEST_CASE("a failed request names its stage, runs no further and fails alone") {
  for (const bool linear : {false, true}) {
    const auto hook = [](const std::string& node, std::int64_t request) {
      if (node == "right" && request == 1) {
        throw std::logic_error("it broke");
      }
    };
    const Rig rig(diamond(), hook, linear ? actors(2, 1, make_linear_executor) : actors(2, 8));
    std::array results{rig.submit(0), rig.submit(1), rig.submit(Failure{"refused"}), rig.submit(3)};
    CHECK_EQ(answer(std::move(results[0])), 0);
    CHECK_REFUSED(results[1].get(), "stage 1, it broke");
    CHECK_REFUSED(results[2].get(), "refused");
    CHECK_EQ(answer(std::move(results[3])), 3);
    CHECK_EQ(rig.version->topology->meters[SubgraphIndex(2)].read().requests, 2);
  }
}

TEST_CASE("the linear executor runs every stage on the caller's thread") {
  std::vector<std::thread::id> threads;
  const auto hook = [&](const std::string&, std::int64_t) {
    threads.push_back(std::this_thread::get_id());
  };
  CHECK_EQ(answer(Rig(diamond(), hook, actors(2, 1, make_linear_executor)).submit(5)), 5);
  CHECK(threads == std::vector(3, std::this_thread::get_id()));
}

TEST_CASE("requests from several threads each get their own answer") {
  constexpr int requests = 500;
  const auto hook = [](const std::string& node, std::int64_t request) {
    if ((request + node.size()) % 3 == 0) {
      std::this_thread::yield();
    }
  };
  for (const int threads : {1, 2, 8}) {
    const Rig rig(diamond(), hook, actors(threads, 16));
    const auto count_right = [&](int first) {
      std::vector<std::future<Tensors>> results(requests);
      for (int number = 0; number < requests; ++number) {
        results[number] = rig.submit(first + number);
      }
      return std::ranges::count_if(
          results, [&](auto& result) { return answer(std::move(result)) == first++; });
    };
    auto other = std::async(std::launch::async, count_right, requests);
    CHECK_EQ(count_right(0), requests);
    CHECK_EQ(other.get(), requests);
  }
}

TEST_CASE("destroying an executor, on any thread, finishes its requests") {
  for (int round = 0; round < 200; ++round) {
    Rig rig(
        diamond(), [](const std::string&, std::int64_t) {}, actors(2, 4));
    std::future<Tensors> result = rig.submit(round);
    std::thread([&] { rig.entrance.reset(); }).join();
    REQUIRE(is_ready(result));
    CHECK_EQ(answer(std::move(result)), round);
  }
}

TEST_CASE("stages hold a version's programs while a request names it, and no longer") {
  std::latch begun(1);
  std::latch release(1);
  std::promise<void> freed;
  Hook hook = [&, witness = std::shared_ptr<void>(nullptr, [&](void*) { freed.set_value(); })](
                  const std::string& node, std::int64_t) {
    if (node == "first") {
      begun.count_down();
      release.wait();
    }
  };
  Rig rig(chain(), std::exchange(hook, {}), actors(2, 4));
  std::future<Tensors> result = rig.submit(3);
  begun.wait();
  rig.version.reset();
  release.count_down();
  CHECK_EQ(answer(std::move(result)), 3);
  freed.get_future().wait();
}

TEST_CASE("a lone run may use every thread, and runs that fill the pool one each") {
  const auto pool = ComputePool::shared(3);
  pool->execute([&] { CHECK_EQ(pool->parallelism(), 3); });
  std::latch all_running(4);
  std::latch checked(1);
  std::latch all_done(3);
  for (int run = 0; run < 3; ++run) {
    const auto work = [&] {
      all_running.count_down();
      checked.wait();
    };
    pool->enqueue(
        work, [&] { all_done.count_down(); }, 0);
  }
  all_running.arrive_and_wait();
  CHECK_EQ(pool->parallelism(), 1);
  checked.count_down();
  all_done.wait();
}

}  // namespace
}  // namespace stagewise::test
