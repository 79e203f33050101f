// The end of a worker's life. The asan preset's assertions show any use of its network by then.

#include "actors/worker/worker.hpp"

#include <atomic>
#include <thread>

#include "actors/net/network.hpp"
#include "actors/wire/messages.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"

namespace stagewise::cluster {
namespace {

TEST_CASE("a worker ends while inquiries still come, and closes their link") {
  for (int round = 0; round < 40; ++round) {
    std::optional<Worker> worker(std::in_place, WorkerOptions{.listen = {"127.0.0.1", 0},
                                                              .free_memory = [] { return 0; },
                                                              .log = [](const Event&) {}});
    std::atomic<bool> has_answered = false;
    std::atomic<int> closings = 0;
    Network network(std::nullopt);
    const LinkId link = network.dial({"127.0.0.1", worker->port()}, std::chrono::hours(1),
                                     {[&](LinkId, const Payload&) { has_answered = true; },
                                      [&](LinkId, const std::string&) { ++closings; }});
    const std::jthread asker([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        network.send(link, encode(Inquiry()));
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    });
    test::wait_until("it answers", [&] { return has_answered.load(); });
    worker.reset();
    test::wait_until("the link closes", [&] { return closings > 0; });
    CHECK_EQ(closings.load(), 1);
  }
}

}  // namespace
}  // namespace stagewise::cluster
