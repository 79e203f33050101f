// Workers that fail requests through faults of their own, and requests that crash their workers.

#include <unistd.h>

#include <csignal>

#include "actors/net/network.hpp"
#include "actors/wire/messages.hpp"
#include "tests/libpipeline/remote/spread.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

constexpr float poison = 13;

Module starving_on(const Farm& farm, std::size_t worker) {
  return test_module("starve_in", {{"process", std::to_string(farm.process(worker).id())}});
}

Module poisonable() {
  return test_module("die_on", {{"x", "13"}}).with({.concurrency = 0});
}

/// Of the requests from 0 to 39, all submitted at once, just the poison may fail. Gives its error.
std::string stream_with_poison(Pipeline& pipeline) {
  std::map<float, std::future<Tensors>> results;
  for (int number = 0; number < 40; ++number) {
    const auto x = static_cast<float>(number);
    results[x] = pipeline.submit(request_of(x));
  }
  const std::string error = error_of([&] { results.extract(poison).mapped().get(); });
  for (auto& [x, result] : results) {
    CHECK_EQ(answer_of(std::move(result)), x);
  }
  return error;
}

TEST_CASE("a request that fails for its worker's lack of memory runs elsewhere") {
  const Farm farm(2);
  // As the workers' only stage it is on both, whatever speeds they have measured.
  Pipeline pipeline = chain({starving_on(farm, 0), on({"local"}, "pass")}).build(farm.options());
  CHECK_EQ(stream_with_poison(pipeline), "no error");
  CHECK(farm.events().starts_with(fmt::format("worker {} is avoided for 10 s", farm.address(0))));
  CHECK_CONTAINS(farm.events(), "out of memory");
  CHECK(pipeline.hosts()[1].stages.empty());
}

TEST_CASE("a request that no worker has the memory for fails, and leaves none avoided") {
  const Farm farm(2);
  Pipeline pipeline =
      chain({test_module("starve_in", {{"process", "0"}}), test_module("note_process")})
          .build(farm.options());
  std::promise<Result> ended;
  pipeline.submit(request_of(-1), [&](Result result) { ended.set_value(std::move(result)); });
  const Error error = ended.get_future().get().error.value();
  CHECK_CONTAINS(error.what(), "out of memory (on worker 127.0.0.1:");
  CHECK(error.fault() == Fault::Runtime);
  CHECK(error.kind() == ErrorKind::Failed);
  CHECK_EQ(std::ranges::count(farm.events(), '\n'), 1);
  wait_until("both have stages", [&] {
    return !pipeline.hosts()[1].stages.empty() && !pipeline.hosts()[2].stages.empty();
  });
}

TEST_CASE("a lone worker's fault is told with its name, or made up for on this machine") {
  const Farm farm(1);
  const Builder builder = chain({starving_on(farm, 0)});
  CHECK_REFUSED(builder.build(farm.options()).run(request_of(1)),
                fmt::format("out of memory (on worker {})", farm.address(0)));
  Pipeline falling_back = builder.build(farm.options({.failover = {.local_fallback = true}}));
  CHECK_EQ(answer_of(falling_back.submit(request_of(1))), 1);
}

TEST_CASE("a request that crashes its workers fails before it takes the last of three or more") {
  for (const auto& [workers, tries] : {std::pair(3, 3), {4, 100}}) {
    const Farm farm(workers);
    Pipeline pipeline =
        chain({poisonable()}).build(farm.options({.in_flight = 8, .failover = {.tries = tries}}));
    CHECK_CONTAINS(stream_with_poison(pipeline), "it may be the cause");
    CHECK_EQ(std::ranges::count(pipeline.hosts(), false, &HostInfo::is_up), workers - 1);
  }
}

TEST_CASE("with a fallback, such a request takes a child process and not this one") {
  for (const Farm::Wiring wiring : {Farm::Wiring::Loopback, Farm::Wiring::LoopbackWithKeys}) {
    Farm farm(1, wiring);
    Pipeline pipeline =
        chain({poisonable(), affine(1, 0), test_module("note_process")})
            .build(farm.options({.in_flight = 8, .failover = {.local_fallback = true}}));
    pipeline.start_profiling();
    for (int round = 0; round < 2; ++round) {
      CHECK_CONTAINS(stream_with_poison(pipeline), "the last being a child process");
    }
    CHECK_EQ(pipeline.hosts().size(), 2);
    CHECK_EQ(pipeline.report().stages.size(), pipeline.plan().stages.size());
    farm.start(0);
    wait_until("it is used again",
               [&] { return values_of(pipeline.run(request_of(0))).back() == mark_of(farm, 0); });
  }
}

TEST_CASE("the child process ends once the requests that lost a worker have passed") {
  Farm farm(1);
  Pipeline pipeline = chain({test_module("note_process")})
                          .build(farm.options({.failover = {.local_fallback = true}}));
  farm.process(0).signal(SIGSTOP);
  auto suspect = pipeline.submit(request_of(1));
  pipeline.hosts();  // Its answer comes after the request has been sent.
  farm.kill(0);
  const auto child = static_cast<pid_t>(values_of(suspect.get()).back());
  CHECK_NE(child, getpid());
  wait_until("the child has ended",
             [&] { return !std::filesystem::exists(fmt::format("/proc/{}", child)); });
  CHECK_EQ(values_of(pipeline.run(request_of(1))).back(), static_cast<float>(getpid()));
}

TEST_CASE("on SIGTERM a worker does not wait for a call whose request has timed out") {
  const Farm farm(1, Farm::Wiring::Loopback, {"--drain", "1000"});
  Pipeline pipeline = chain({test_module("sleep", {{"ms", "1e7"}})}).build(farm.options());
  CHECK_REFUSED(pipeline.run(request_of(1), {.deadline = std::chrono::steady_clock::now() + 300ms}),
                "deadline");
  farm.process(0).signal(SIGTERM);
  CHECK_EQ(farm.process(0).finish().status, 0);
}

TEST_CASE("giving up a frozen worker closes no other link that has keys") {
  const Farm farm(2, Farm::Wiring::LoopbackWithKeys);
  farm.process(1).signal(SIGSTOP);
  std::atomic<int> answers = 0;
  std::atomic<bool> has_closed = false;
  std::mutex asking;
  bool is_over = false;
  cluster::Network network{cluster::Keys(farm.keys())};
  const auto ask = [&](cluster::LinkId link) {
    network.send(link, cluster::encode(cluster::Inquiry()));
  };
  // Many busy links, so that one is served right after the link that was given up.
  for (int count = 0; count < 8; ++count) {
    ask(network.dial(cluster::Address::parse(farm.address(0)), 1h,
                     {[&](cluster::LinkId link, const cluster::Payload&) {
                        ++answers;
                        if (const std::lock_guard lock(asking); !is_over) {
                          ask(link);
                        }
                      },
                      [&](cluster::LinkId, const std::string&) { has_closed = true; }}));
  }
  for (int round = 0; round < 100 && !has_closed; ++round) {
    const cluster::LinkId frozen = network.dial(cluster::Address::parse(farm.address(1)), 1h,
                                                {[](cluster::LinkId, const cluster::Payload&) {},
                                                 [](cluster::LinkId, const std::string&) {}});
    const int enough = answers + 50;
    wait_until("the others go on", [&] { return answers > enough || has_closed; });
    network.close(frozen);
  }
  CHECK_FALSE(has_closed);
  // Answers still come while the network is destroyed, and their handlers must not use it then.
  const std::lock_guard lock(asking);
  is_over = true;
}

TEST_CASE("a pipeline that is one too many for a worker is told the limit") {
  const Farm farm(1);
  std::atomic<int> welcomes = 0;
  cluster::Network network(std::nullopt);
  for (int number = 1; number <= 256; ++number) {
    const cluster::LinkId link =
        network.dial(cluster::Address::parse(farm.address(0)), 1h,
                     {[&](cluster::LinkId, const cluster::Payload&) { ++welcomes; },
                      [](cluster::LinkId, const std::string&) {}});
    network.send(link, cluster::encode(cluster::Hello{1h}));
    wait_until("it is welcome", [&] { return welcomes == number; });
  }
  CHECK_REFUSED(chain({affine(1, 0)}).build(farm.options({.failover = {.patience = 0s}})),
                "the worker has 256 pipelines, which is its limit");
}

}  // namespace
}  // namespace stagewise::test
