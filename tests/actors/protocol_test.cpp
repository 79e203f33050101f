// The parts of the protocol that need no actors.

#include <thread>

#include "actors/join.hpp"
#include "actors/ledger.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

TEST_CASE("a join keeps requests, attempts and items apart until each is complete") {
  const std::vector<Ticket> tickets{{1}, {2}, {1, 1}, {1, 0, {0}}, {1, 0, {0, 3}}};
  Join join(2);
  for (std::size_t number = 0; number < tickets.size(); ++number) {
    CHECK_FALSE(join.add(tickets[number], {{1, floats({static_cast<float>(number)})}}));
  }
  CHECK_EQ(join.waiting(), tickets.size());
  for (std::size_t number = tickets.size(); number-- > 0;) {
    const auto values = join.add(tickets[number], {{0, Failure{"first"}}});
    REQUIRE(values);
    CHECK_EQ(std::get<Failure>(values->at(0)).message, "first");
    CHECK_RIGHT(std::get<Tensor>(values->at(1)), floats({static_cast<float>(number)}));
  }
  CHECK_EQ(join.waiting(), 0);
}

TEST_CASE("a join without ports is complete at once") {
  CHECK(Join(0).add({}, {}));
}

TEST_CASE("the ledger fulfils promises in order, each once") {
  Gate gate;
  Ledger ledger;
  std::vector<std::future<Tensors>> futures;
  for (std::uint64_t number = 0; number < 4; ++number) {
    std::promise<Tensors> promise;
    futures.push_back(promise.get_future());
    CHECK_EQ(ledger.open(std::move(promise), gate.enter()), number);
  }
  ledger.close(1, Failure{"second"});
  ledger.close(1, Failure{"again"});
  ledger.close(3, Tensors{{"y", floats({3})}});
  CHECK_FALSE(is_ready(futures[1]));

  ledger.close(0, Tensors{{"y", floats({0})}});
  CHECK_RIGHT(futures[0].get().at("y"), floats({0}));
  CHECK_REFUSED(futures[1].get(), "second");
  CHECK_FALSE(is_ready(futures[3]));

  ledger.close_all({"stopped"});
  CHECK_REFUSED(futures[2].get(), "stopped");
  CHECK_RIGHT(futures[3].get().at("y"), floats({3}));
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
