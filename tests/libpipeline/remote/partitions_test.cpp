// Workers in network namespaces. tests/own-network.sh runs these.

#include "tests/libpipeline/remote/spread.hpp"
#include "tests/support/faults.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

TEST_SUITE("partitions") {
  TEST_CASE("a stream loses nothing through seeded faults, with partitions") {
    Farm farm(3, Farm::Wiring::Namespaces);
    const FaultTrial trial = stream_through_faults(farm, 10, 2, {.silence = 1s});
    CHECK_EQ(trial.first_flaw, "");
    CHECK_EQ(trial.right, trial.submitted);
    CHECK(trial.recoveries.contains("partition"));
  }

  TEST_CASE("tensors go from worker to worker, and through this machine only when they must") {
    const Farm farm(3, Farm::Wiring::Namespaces);
    Pipeline pipeline = chain({on({"0"}, "pass"), on({"1"}, "pass"), on({"2"}, "pass")})
                            .build(farm.options({.failover = {.silence = 1s}}));
    const Tensor sent = random_floats({mebibyte}, 1);
    const auto times_here = [&] {
      const std::int64_t before = Farm::bytes_carried_here();
      CHECK_RIGHT(pipeline.run({{"x", sent}}).at("y"), sent);
      return (Farm::bytes_carried_here() - before) / std::ssize(sent.bytes());
    };
    CHECK_EQ(times_here(), 2);

    farm.set_isolated(0, true);
    farm.set_isolated(1, true);
    CHECK_GE(times_here(), 4);
    CHECK_EQ(farm.events().find("is lost"), std::string::npos);
    farm.set_isolated(1, false);
    wait_until("they go directly again", [&] { return times_here() == 2; });
  }

  TEST_CASE("a slow link is measured, and a long transfer over it is not taken for silence") {
    const Farm farm(2, Farm::Wiring::Namespaces);
    if (!farm.slow_down(0, "16mbit")) {
      MESSAGE("skipped: this kernel cannot slow a link down");
      return;
    }
    Pipeline pipeline =
        chain({on({"0"}, "pass")}).build(farm.options({.failover = {.silence = 1s}}));
    CHECK_LT(pipeline.hosts()[1].link_bytes_per_second, pipeline.hosts()[2].link_bytes_per_second);
    const Tensor sent = random_floats({mebibyte}, 1);
    CHECK_RIGHT(pipeline.run({{"x", sent}}).at("y"), sent);
    CHECK_EQ(farm.events(), "");
  }

  TEST_CASE("beyond loopback, neither a worker nor a coordinator goes without keys") {
    const Farm farm(1, Farm::Wiring::Namespaces);
    CHECK_REFUSED(chain({affine(1, 1)}).build({.workers = {farm.address(0)}}), "so it needs keys");
    const Finished refused = Process("/", {"worker", "--listen", "0.0.0.0:7000"}).finish();
    CHECK_EQ(refused.status, 1);
    CHECK_CONTAINS(refused.errors, "so it needs keys");

    const Process usual("/", {"worker", "--cache-size", "0"});
    usual.wait_for_lines(1);
    CHECK_CONTAINS(usual.output(), "listening on 127.0.0.1:7000");
  }

  TEST_CASE("a machine that never answers holds up neither the others nor the end") {
    const Farm farm(2, Farm::Wiring::Namespaces);
    farm.set_cut_off(0, true);
    Pipeline pipeline = chain({affine(2, 1)}).build(farm.options({.failover = {.silence = 1s}}));
    CHECK_EQ(answer_of(pipeline.submit(request_of(3))), 7);
    CHECK_CONTAINS(farm.events(), "is left out until it answers: it gave no answer for 1 s");
  }
}

}  // namespace
}  // namespace stagewise::test
