// Where stages go, and how requests start again, without threads.

#include "actors/cluster/avoidance.hpp"
#include "actors/cluster/placer.hpp"
#include "actors/cluster/replay_log.hpp"
#include "actors/protocol/stage_flow.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::cluster {
namespace {

using namespace test;

constexpr double mebibyte = 1 << 20;

/// Stages in a row from "x" to "y", on workers "a", "b" and "c".
struct Row {
  Row() {
    hosts.add({"local", true, true, {1, {1}}});
    for (const char* const name : {"a:1", "b:1", "c:1"}) {
      hosts.add({name, true, true, {1, {1}}, {}, {}, ListEntry{hosts.size() - 1, name}});
    }
  }

  Subgraph& add(double seconds, Needs needs = {}, std::size_t spread = 0) {
    const SubgraphIndex stage = plan.subgraphs.add(
        {"cpu", {}, {"in"}, {{"y", {}, true}}, seconds, {}, Role::Compute, spread});
    if (stage.position() == 0) {
      plan.inputs["x"] = {{stage, 0}};
    } else {
      plan.subgraphs[SubgraphIndex(stage.position() - 1)].outputs = {{"in", {{stage, 0}}}};
    }
    plan.outputs["y"] = {stage, 0};
    programs.add(std::make_shared<PortableProgram>(Package::of({}, std::move(needs)), nullptr));
    return plan.subgraphs[stage];
  }

  Host& figures(std::size_t worker) { return hosts[HostIndex(worker + 1)].figures; }
  void lose(std::size_t worker) { hosts[HostIndex(worker + 1)].is_usable = false; }

  /// For each stage, the first letters of its hosts.
  std::string placed(bool may_fall_back = false) {
    const Topology topology(plan, 1);
    const Placer placer(topology, programs, hosts);
    placer.check_requested_hosts();
    latest = placer.mended(placer.ideal(), latest ? &*latest : nullptr, may_fall_back);
    std::string text;
    for (const SubgraphIndex stage : plan.subgraphs.indices()) {
      text += text.empty() ? "" : " ";
      for (const HostIndex host : hosts.indices()) {
        text += latest->is_at(stage, host) ? hosts[host].name.substr(0, 1) : "";
      }
    }
    return text;
  }

  Plan plan;
  Programs programs;
  Hosts hosts;
  std::optional<Assignment> latest;
};

TEST_CASE_FIXTURE(Row, "left to itself, placement replicates all that fits") {
  add(0.01);
  add(0.02);
  CHECK_EQ(placed(), "abc abc");
  lose(1);
  CHECK_EQ(placed(), "ac ac");
}

TEST_CASE_FIXTURE(Row, "stages that were asked for are spread, and the slow one is replicated") {
  add(0.01, {}, 2);
  add(0.02, {}, 2);
  CHECK_EQ(placed(), "a bc");
  figures(2).speeds = {4};
  CHECK_EQ(placed(), "ab c");
}

TEST_CASE_FIXTURE(Row, "a slow link is kept from the stages that many bytes cross") {
  add(0.01, {.input_bytes = 1e6, .output_bytes = 100}, 2);
  add(0.01, {.input_bytes = 100, .output_bytes = 100}, 2);
  figures(0).bandwidth = 1e6;
  CHECK_EQ(placed(), "b ac");
}

TEST_CASE_FIXTURE(Row, "memory parts stages, and a stage with no room is named") {
  for (std::size_t worker = 0; worker < 3; ++worker) {
    add(0.01, {.weight_bytes = 60 * mebibyte});
    figures(worker).memory = (worker == 2 ? 130 : 100) * mebibyte;
  }
  CHECK_EQ(placed(), "a b c");
  lose(0);
  CHECK_EQ(placed(), "c b c");
  lose(1);
  CHECK_REFUSED(placed(), "no worker can run stage 1, which needs 60.0 MiB");
  CHECK_EQ(placed(true), "c l c");
}

TEST_CASE_FIXTURE(Row,
                  "only a lost worker's stages move, and they go back unless they keep order") {
  add(0.01, {}, 3).scheduling.in_order = true;
  add(0.01, {}, 3);
  add(0.012, {}, 3);
  CHECK_EQ(placed(), "a b c");
  lose(0);
  CHECK_EQ(placed(), "b b c");
  lose(1);
  CHECK_EQ(placed(), "c c c");
  hosts[HostIndex(1)].is_usable = hosts[HostIndex(2)].is_usable = true;
  CHECK_EQ(placed(), "c b c");
}

TEST_CASE_FIXTURE(Row, "requested hosts, libraries and bounds on concurrency are respected") {
  hosts[HostIndex(3)].modules = {"mine"};
  add(0.01).scheduling.hosts = {"1", "C:1"};
  add(0.01).scheduling.hosts = {"local"};
  add(0.01, {.module = "mine"});
  add(0.01, {.module = "nobody's"});
  add(0.01).scheduling.concurrency = 1;
  CHECK_EQ(placed(), "bc l c l a");
  add(0.01, {.module = "mine"}).scheduling.hosts = {"0"};
  CHECK_REFUSED(placed(), "worker a:1 does not have \"mine\"");
  plan.subgraphs[SubgraphIndex(0)].scheduling.hosts = {"3"};
  CHECK_REFUSED(placed(), "its number from 0 to 2");
}

struct Open : Row {
  Open() {
    add(0.01);
    placed();
    deployment->topology = std::make_shared<Topology>(plan, 1);
    deployment->assignment = *latest;
    for (std::uint64_t number = 0; number < 3; ++number) {
      const auto request = std::make_shared<Request>();
      request->version = deployment;
      log.add({{number, request}, {{0, floats({1})}}, Delivery::Kind::Inputs});
    }
  }

  /// The requests that start, each with its worker.
  std::string start() {
    sent.clear();
    while (log.next() != nullptr) {
      if (std::optional<Delivery> inputs = log.start_next(deployment)) {
        sent.emplace_back(*std::move(inputs)).to = SubgraphIndex(0);
      }
    }
    std::string text;
    for (const Delivery& delivery : sent) {
      text += fmt::format("{}{} ", delivery.ticket.number, hosts[host_of(delivery)].name[0]);
    }
    return text;
  }

  HostIndex host_of(const Delivery& delivery) const { return deployment->host_of(delivery); }

  void lose_first(Reserve reserve = {}) {
    log.restart();
    log.blame(host_of(sent.at(0)), "w", [&](std::uint32_t) { return reserve; });
  }

  std::shared_ptr<Deployment> deployment = std::make_shared<Deployment>();
  std::vector<Delivery> sent;
  ReplayLog log{{2, 3}};
};

TEST_CASE_FIXTURE(Open, "a request that loses host after host runs alone, and then fails") {
  CHECK_EQ(start(), "0a 1b 2c ");
  const Ticket stale = sent[1].ticket;
  lose_first();
  CHECK(stale.request->progress.is_stopped());
  CHECK_EQ(start(), "0a 1b 2c ");
  lose_first();
  CHECK_EQ(start(), "0a ");
  CHECK(log.take_completions().empty());
  lose_first();
  const std::vector<Completion> completions = log.take_completions();
  REQUIRE_EQ(completions.size(), 1);
  CHECK_CONTAINS(std::get<Failure>(completions[0].outcome).message,
                 "each of the request's 3 tries");

  CHECK_EQ(start(), "1a 2b ");
  CHECK_EQ(log.find(1, stale.attempt), nullptr);
  CHECK_EQ(log.replays(), 6);
  log.forget(1);
  CHECK_EQ(log.oldest(), 2);
}

TEST_CASE_FIXTURE(Open, "with few hosts left a request runs alone at once, and spares the last") {
  start();
  lose_first({.is_low = true});
  CHECK_EQ(start(), "0a ");
  CHECK(log.has_suspects());
  CHECK_FALSE(log.has_convicted());
  lose_first({.is_low = true, .is_last = true});
  const Failure failure = std::get<Failure>(log.take_completions().at(0).outcome);
  CHECK_CONTAINS(failure.message, "each of the request's 2 tries");
  CHECK(failure.fault == Fault::Runtime);
  CHECK(log.has_convicted());
  CHECK_EQ(start(), "1a 2b ");
}

TEST_CASE_FIXTURE(Open, "a request that was not alone is not failed for taking the last but one") {
  start();
  lose_first({.is_low = true, .is_last = true});
  CHECK(log.take_completions().empty());
  CHECK_EQ(start(), "0a ");
}

TEST_CASE_FIXTURE(Open, "a suspect that has been stopped holds up no other request") {
  start();
  lose_first({.is_low = true});
  start();
  const HostIndex host = host_of(sent.at(0));
  CHECK(log.is_wanted_on(host));
  log.find(0, log.attempt())->progress().time_out();
  CHECK_FALSE(log.is_wanted_on(host));
  CHECK_EQ(start(), "1b 2c ");
}

TEST_CASE("a host that fails again and again is avoided for ever longer, and then forgotten") {
  using namespace std::chrono_literals;
  const HostIndex host(1);
  const Avoidance::Time start;
  Avoidance avoidance;
  CHECK_EQ(avoidance.avoid(host, start).count(), 10);
  CHECK(avoidance.avoided(start + 9s).contains(host));
  CHECK(avoidance.avoided(start + 10s).empty());
  CHECK_EQ(avoidance.avoid(host, start + 11s).count(), 20);
  CHECK_EQ(avoidance.avoid(host, start + 60s).count(), 10);
  avoidance.forgive(host);
  CHECK(avoidance.avoided(start + 61s).empty());
}

TEST_CASE_FIXTURE(Row, "a stage that keeps order goes on when a mark overtakes its notice") {
  add(0.01).scheduling.in_order = true;
  const auto request = std::make_shared<Request>();
  request->version = std::make_shared<Version>();
  const auto program = [&](const Version&) { return *programs.begin(); };
  StageFlow flow(plan, SubgraphIndex(0), {}, program, [](const Delivery&) {});
  flow.receive({{0, request}, {{0, Skipped()}}});
  flow.receive({{1, request}, {{0, floats({1})}}});
  CHECK(flow.next_runs().empty());
  flow.receive({{0, request}, {}, Delivery::Kind::Notice});
  flow.receive({{1, request}, {}, Delivery::Kind::Notice});
  CHECK_EQ(flow.next_runs().size(), 1);
}

}  // namespace
}  // namespace stagewise::cluster
