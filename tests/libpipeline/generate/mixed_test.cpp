// Pipelines over two kinds of processor. scripts/test-arm runs these, and names in
// STAGEWISE_OTHER_PROGRAM a program that is built for the other kind.

#include <sstream>

#include "tests/libpipeline/generate/tiny.hpp"
#include "tests/support/farm.hpp"
#include "tests/support/random_model.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

/// A worker of the other kind, and then one of this process's.
struct MixedFarm {
  MixedFarm() {
    const char* const program = std::getenv("STAGEWISE_OTHER_PROGRAM");
    REQUIRE(program != nullptr);
    const auto is_arm = [](const std::string& one) {
      return Process("/", {"backends"}, "", one).finish().output.find("NEON") != std::string::npos;
    };
    REQUIRE_NE(is_arm(program), is_arm(Process::stagewise()));
    other.emplace("/", Words{"worker", "--listen", "127.0.0.1:0", "--cache-size", "0"}, "",
                  program);
    other->wait_for_lines(1);
    std::istringstream(other->output()) >> address >> address >> address;
  }

  Options options(const Options& others = {}) const {
    Options all = own.options(others);
    all.workers.insert(all.workers.begin(), address);
    return all;
  }

  Farm own{1};
  std::optional<Process> other;
  std::string address;
};

TEST_SUITE("mixed") {
  TEST_CASE("random models are right when they are cut over both kinds") {
    const MixedFarm farm;
    for (unsigned seed = 1; seed <= 20; ++seed) {
      INFO(seed);
      const RandomModel random(seed);
      check_ways(random.model(), {random.request(1), random.request(3)},
                 {farm.options({.stages = 2}), farm.options({.stages = 200})});
    }
    CHECK_EQ(farm.own.events(), "");
  }

  TEST_CASE("a language model is cut over both kinds, and goes on when the other is lost") {
    const TinyFolder tiny({.context = 100'000});
    for (const Weights weights : {Weights::Float32, Weights::Q8, Weights::Q4}) {
      MixedFarm farm;
      // An emulated worker is so slow that it would otherwise get no layer.
      const LanguageModel model =
          tiny.load({weights}, farm.options({.cuts = {"/model/layers.1/mlp/Mul/output_0"}}));
      CHECK_EQ(model.hosts()[1].stages.size(), 1);
      CHECK_EQ(model.hosts()[2].stages.size(), 1);
      GenerateOptions greedy{.max_tokens = 8, .temperature = 0, .ignore_eos = true, .logprobs = 0};
      const Generation local = tiny.load({weights}).generate("Once", greedy);
      const Generation mixed = model.generate("Once", greedy);
      REQUIRE(ids_of(mixed) == ids_of(local));
      for (std::size_t place = 0; place < local.tokens.size(); ++place) {
        // The last bits differ, which may move a cached float16 or an int8 by a step.
        CHECK_LT(std::abs(mixed.tokens[place].logprob - local.tokens[place].logprob), 0.02);
      }

      greedy.max_tokens = 0;
      TokenStream stream = model.stream("Once", greedy);
      REQUIRE_EQ(stream.next().value().id, local.tokens[0].id);
      farm.other.reset();
      for (std::size_t place = 1; place < local.tokens.size(); ++place) {
        CHECK_EQ(stream.next().value().id, local.tokens[place].id);
      }
      wait_until("the cache is rebuilt",
                 [&] { return stream.next() && model.metrics().rebuilds > 0; });
      stream.cancel();
    }
  }
}

}  // namespace
}  // namespace stagewise::test
