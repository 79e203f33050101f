// The parts of the protocol that need no actors.

#include <thread>

#include "actors/admission/admission.hpp"
#include "actors/protocol/stage_flow.hpp"
#include "actors/threads/gate.hpp"
#include "libpipeline/backends/function/function_program.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

TEST_CASE("a join keeps requests, attempts and items apart until each is complete") {
  const std::vector<Ticket> tickets{{1}, {2}, {1, {}, 1}, {1, {}, 0, {0}}, {1, {}, 0, {0, 3}}};
  Join join(2);
  for (std::size_t number = 0; number < tickets.size(); ++number) {
    CHECK_FALSE(join.add(tickets[number], {{1, floats({static_cast<float>(number)})}}));
  }
  CHECK_EQ(join.waiting(), tickets.size());
  for (std::size_t number = tickets.size(); number-- > 0;) {
    const auto values = join.add(tickets[number], {{0, Failure{"first"}}});
    REQUIRE(values);
    CHECK_EQ(std::get<Failure>(values->at(0).value).message, "first");
    CHECK_RIGHT(std::get<Tensor>(values->at(1).value), floats({static_cast<float>(number)}));
  }
  CHECK_EQ(join.waiting(), 0);
}

TEST_CASE("a join without ports is complete at once") {
  CHECK(Join(0).add({}, {}));
}

TEST_CASE("admission tells each request once: in order, or at once when it is stopped") {
  Budget budget(100);
  Admission admission(budget);
  admission.set_limit(4);
  std::string told;
  std::vector<Admission::Handle> entries;
  for (int number = 0; number < 5; ++number) {
    const auto note = [&told, number](const Outcome& outcome) {
      told += fmt::format("{} {}; ", number, std::get<Failure>(outcome).message);
    };
    entries.push_back(std::make_shared<Admission::Entry>(
        Admission::Entry{{.request = std::make_shared<Request>(), .receiver = note}}));
    admission.arrive(entries.back());
    CHECK_EQ(admission.admit_next() != nullptr, number < 4);
  }
  admission.end({1, Failure{"ended"}});
  admission.end({3, Failure{"ended"}});
  CHECK_EQ(told, "");

  entries[0]->submission.request->progress.cancel();
  admission.interrupt(*entries[0]);
  admission.interrupt(*entries[0]);
  admission.end({0, Failure{"late"}});
  CHECK_EQ(std::exchange(told, ""), "0 the request was cancelled; 1 ended; ");

  admission.end_all({"stopped"});
  CHECK_EQ(told, "4 stopped; 2 stopped; 3 ended; ");
  CHECK_EQ(admission.open(), 0);
}

TEST_CASE("a spent budget lets only the oldest request grow, and not past unread results") {
  const auto owner = std::make_shared<Budget>(2000);
  Budget& budget = *owner;
  budget.set_oldest({5, 5}, false);
  Charge between_stages = budget.charge(2000, 0);
  CHECK(budget.lets_grow({0, 5}));
  CHECK_FALSE(budget.lets_grow({0, 6}));
  CHECK_FALSE(budget.admits(1, 0, false, false));

  int wakes = 0;
  budget.watch(&wakes, [&] { ++wakes; });
  between_stages.reset();
  CHECK_EQ(wakes, 1);
  CHECK(budget.admits(9000, 0, true, false));
  CHECK_FALSE(budget.admits(9000, 0, false, false));

  const Charge unread = budget.charge_unread({{"y", random_floats({500}, 1)}}, 0);
  CHECK_FALSE(budget.lets_grow({0, 5}));
  CHECK_FALSE(budget.admits(1, 0, true, false));
  CHECK(budget.admits(1, 0, true, true));
  budget.set_oldest({5, 5}, true);
  CHECK(budget.lets_grow({0, 5}));
  CHECK_EQ(wakes, 1);
}

TEST_CASE("bytes count against their own and lower priorities, and the highest may always grow") {
  const auto budget = std::make_shared<Budget>(100);
  budget->set_oldest({.of_all = 1, .of_highest_priority = 5}, false);
  const Charge bulk = budget->charge(100, -1);
  CHECK_FALSE(budget->lets_grow({-1, 2}));
  CHECK(budget->lets_grow({0, 6}));
  const Charge queries = budget->charge(100, 0);
  CHECK_FALSE(budget->lets_grow({0, 6}));
  CHECK(budget->lets_grow({0, 5}));
  CHECK(budget->lets_grow({-1, 1}));
  CHECK_FALSE(budget->admits(1, 0, false, false));
  CHECK(budget->admits(100, 1, false, false));
}

TEST_CASE("ever higher priorities get no more than four times the places") {
  for (const int lowest : {-9, -2, 0, 3}) {
    Budget budget(100);
    Admission admission(budget);
    admission.set_limit(2);
    std::vector<int> admitted;
    for (int number = 0; number < 30; ++number) {
      admission.arrive(std::make_shared<Admission::Entry>(Admission::Entry{
          {.request = std::make_shared<Request>(), .priority = lowest + number / 3}}));
      while (const Admission::Handle entry = admission.admit_next()) {
        admitted.push_back(entry->submission.priority - lowest);
      }
    }
    CHECK(admitted == std::vector{0, 0, 1, 1, 2, 2, 3, 3});
  }
}

TEST_CASE("the door goes by priority, but nobody passes one of a lane that keeps its order") {
  Door door;
  std::vector<Door::Handle> all;
  for (const auto& [lane, priority] : {std::pair(1, 0), {0, 0}, {1, 9}, {2, 1}, {0, 2}, {2, -1}}) {
    all.push_back(std::make_shared<Entrant>(Entrant{{.request = std::make_shared<Request>(),
                                                     .priority = priority,
                                                     .keeps_lane_order = lane > 0}}));
    all.back()->submission.request->lane = lane;
    door.add(all.back());
  }
  Integers order;
  while (door.size() > 0) {
    const Door::Handle first = *door.firsts()[0];
    order.push_back(std::ranges::find(all, first) - all.begin());
    door.remove(*first);
  }
  CHECK(order == Integers{4, 3, 0, 1, 2, 5});
}

TEST_CASE("budgets of one name share a limit, and each still lets one request through") {
  const auto one = std::make_shared<Budget>(100, "shared");
  const auto other = std::make_shared<Budget>(999, "shared");
  CHECK_EQ(other->limit(), 100);
  Charge held = one->charge(100, 0);
  CHECK_EQ(other->used(), 0);
  CHECK_FALSE(other->admits(1, 0, false, false));
  CHECK(other->admits(1, 0, true, false));
  CHECK(std::make_shared<Budget>(100, "apart")->admits(1, 0, false, false));

  int wakes = 0;
  other->watch(&wakes, [&] { ++wakes; });
  held.reset();
  CHECK_EQ(wakes, 1);
  CHECK(other->admits(100, 0, false, false));
}

TEST_CASE("small runs that wait are bundled, in order and fairly, and a large one goes alone") {
  Plan plan;
  const SubgraphIndex stage = plan.subgraphs.add({.inputs = {"x"}});
  const auto program = [](const Version&) { return make_gather_program({}); };
  StageFlow flow(plan, stage, {.runs = 3}, program, [](const Delivery&) {});
  for (std::uint64_t request = 0; request < 9; ++request) {
    Delivery delivery;
    delivery.ticket = {request, std::make_shared<Request>()};
    delivery.ticket.request->version = std::make_shared<Version>();
    delivery.values.push_back({0, Tensor(ElementType::UInt8, {request == 5 ? 11 : 10})});
    flow.receive(std::move(delivery));
  }
  std::vector<Integers> bundles;
  for (Runs runs; !(runs = flow.next_runs(10)).empty();) {
    bundles.emplace_back();
    for (const Run& run : runs) {
      bundles.back().push_back(static_cast<std::int64_t>(run.ticket.number));
    }
  }
  CHECK(bundles == std::vector<Integers>{{0, 1, 2}, {3, 4}, {5}});
}

TEST_CASE("a gate never has more inside than its limit") {
  Gate gate(2);
  std::atomic<int> inside = 0;
  std::atomic<int> crowded = 0;
  const auto pass_through = [&] {
    for (int visit = 0; visit < 1000; ++visit) {
      const Gate::Pass pass = gate.enter();
      crowded += ++inside > 2 ? 1 : 0;
      std::this_thread::yield();
      --inside;
    }
  };
  {
    std::vector<std::jthread> threads(6);
    std::generate(threads.begin(), threads.end(), [&] { return std::jthread(pass_through); });
  }
  CHECK_EQ(crowded.load(), 0);
}

}  // namespace
}  // namespace stagewise::test
