// Generating on workers that die, freeze and are cut off.

#include <unistd.h>

#include "tests/libpipeline/generate/tiny.hpp"
#include "tests/support/faults.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

void check_faults(Farm::Wiring wiring, int faults) {
  const TinyFolder tiny;
  Farm farm(3, wiring);
  const GenerationTrial trial =
      generate_through_faults(farm, tiny.path(), {Weights::Q4}, faults, 1, {.silence = 1s});
  CHECK_EQ(trial.first_flaw, "");
  CHECK_EQ(trial.right, trial.tokens);
  CHECK_GT(trial.rebuilds, 0);
  CHECK_EQ(trial.pauses.size(), faults_of(farm).size());
}

TEST_CASE("no token is lost, repeated or changed through seeded faults") {
  check_faults(Farm::Wiring::Loopback, 6);
}

TEST_SUITE("partitions") {
  TEST_CASE("no token is lost, repeated or changed through partitions") {
    REQUIRE(Farm::has_own_network());
    check_faults(Farm::Wiring::Namespaces, 5);
  }
}

TEST_CASE("no token is lost or changed while workers replace each other") {
  const TinyFolder tiny({.context = 100'000});
  const Farm farm(3);
  Options options = farm.options({.failover = {.tries = 1}});
  options.workers.pop_back();
  const LanguageModel model = tiny.load({}, options);
  TokenStream stream = model.stream("Once", sampled(0));
  Generation seen;
  for (std::size_t turn = 0; turn < 3; ++turn) {
    model.add_worker(farm.address((turn + 2) % 3));
    model.remove_worker(farm.address(turn));
    const std::uint64_t wanted = model.metrics().generated_tokens + 5;
    while (seen.tokens.size() < wanted) {
      seen.tokens.push_back(stream.next().value());
    }
  }
  stream.cancel();
  CHECK_GT(model.metrics().rebuilds, 0);
  CHECK(trace_of(seen) == trace_of(tiny.load().generate("Once", sampled(std::ssize(seen.tokens)))));
}

TEST_CASE("a model is cut over all workers, and each is sent only its layers") {
  const TinyFolder tiny({.layers = 6, .hidden = 128, .intermediate = 512});
  const Farm farm(3);
  const std::vector<HostInfo> hosts = tiny.load({}, farm.options()).hosts();
  const auto weight_bytes = static_cast<std::int64_t>(file_size(tiny / "model.safetensors"));
  CHECK(hosts[0].stages.empty());
  for (const HostInfo& worker : std::span(hosts).subspan(1)) {
    CHECK_EQ(worker.stages.size(), 1);
  }
  CHECK_LT(sum_of<std::int64_t>(hosts, &HostInfo::weight_bytes_sent), weight_bytes * 11 / 10);
}

TEST_CASE("the coordinator keeps no weights resident") {
  const TinyFolder tiny({.layers = 2, .hidden = 512, .intermediate = 2048, .is_tied = true});
  const Farm farm(2);
  const auto resident = [] { return status_of(getpid(), "RssFile:") << 10; };
  tiny.load({}, farm.options()).generate("Once", sampled(2));
  const std::int64_t before = resident();
  const Farm others(2);
  const LanguageModel model = tiny.load({}, others.options());
  model.generate("Once", sampled(2));
  const auto weight_bytes = static_cast<std::int64_t>(file_size(tiny / "model.safetensors"));
  CHECK_LT(resident() - before, weight_bytes / 4);
}

TEST_CASE("the cache counts against a worker's memory") {
  const TinyFolder tiny;
  const Farm farm(2, Farm::Wiring::Loopback, {"--memory", "256MiB"});
  CHECK_EQ(
      tiny.load({.cache_bytes = 200 << 20}, farm.options()).generate("a", sampled(3)).tokens.size(),
      3);
  CHECK_REFUSED(tiny.load({.cache_bytes = 600 << 20}, farm.options()), "no worker can run stage");
}

TEST_CASE("a stream that has no worker left fails after its tokens, and says why") {
  const TinyFolder tiny({.context = 100'000});
  Farm farm(2);
  const LanguageModel model = tiny.load({}, farm.options({.failover = {.patience = 100ms}}));
  TokenStream stream = model.stream("Once", sampled(0));
  REQUIRE(stream.next().has_value());
  farm.kill(0);
  farm.kill(1);
  CHECK_REFUSED(stream.result(), "no worker is left");
  CHECK_EQ(model.metrics().cache_used_bytes, 0);

  farm.start(1);
  wait_until("it is back", [&] { return model.hosts()[2].is_up; });
  CHECK(trace_of(model.generate("Once", sampled(40))) ==
        trace_of(tiny.load().generate("Once", sampled(40))));
}

TEST_CASE("pages that were lost while nothing ran are not taken for cached") {
  const TinyFolder tiny;
  Farm farm(2);
  // A worker whose link seems slow might otherwise get only the head, and so no cache.
  const Options halves{.cuts = {"/model/layers.1/mlp/Mul/output_0"}, .failover = {.tries = 1}};
  const LanguageModel model = tiny.load({}, farm.options(halves));
  const Generation before = model.generate(some_tokens(100, 1), sampled(9));
  farm.kill(1);
  wait_until("its stage has moved", [&] { return model.hosts()[1].stages.size() == 2; });
  const Generation after = model.generate(some_tokens(100, 1), sampled(9));
  CHECK(trace_of(after) == trace_of(before));
  CHECK_EQ(after.cached_tokens, 0);
  CHECK_EQ(model.metrics().rebuilds, 1);

  farm.start(1);
  wait_until("its stage has moved back", [&] { return model.hosts()[2].stages.size() == 1; });
  CHECK(trace_of(model.generate(some_tokens(100, 1), sampled(9))) == trace_of(before));
}

}  // namespace
}  // namespace stagewise::test
