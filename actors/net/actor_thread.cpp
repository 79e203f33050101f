#include "actors/net/actor_thread.hpp"

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>

#include "actors/threads/threads.hpp"

namespace stagewise {
namespace {

/// Ours; CAF's scheduler, clock, printer and I/O loop; the actors that manage that loop and TLS;
/// and the helper that opens a port.
constexpr int network_threads = 8;

/// Actors only pass messages here, which one thread does best; CAF's default spins on four.
void configure_scheduler(caf::actor_system_config& config) {
  config.set("scheduler.policy", caf::atom("sharing"));
  config.set("scheduler.max-threads", 1);
  // Otherwise a busy actor keeps the thread until its mailbox is empty.
  config.set("scheduler.max-throughput", 16);
}

}  // namespace

ActorThread::ActorThread(Configure configure,
                         const std::function<void(caf::actor_system&)>& start) {
  const auto room = make_room_for_threads(network_threads);
  std::promise<void> started;
  std::future<void> is_up = started.get_future();
  std::packaged_task<void()> host([&start, configure = std::move(configure),
                                   started = std::move(started),
                                   stop = stop_.get_future()]() mutable {
    try {
      caf::actor_system_config config;
      configure_scheduler(config);
      configure(config);
      caf::actor_system system(config);
      start(system);
      started.set_value();

      stop.wait();
      system.await_all_actors_done();
    } catch (...) {
      started.set_exception(std::current_exception());
    }
  });
  has_ended_ = host.get_future();
  thread_ = std::thread(std::move(host));
  try {
    is_up.get();
  } catch (...) {
    thread_.join();
    throw;
  }
}

ActorThread::~ActorThread() {
  stop_.set_value();
  const bool is_stuck = patience_ && has_ended_.wait_for(*patience_) != std::future_status::ready;
  is_stuck ? thread_.detach() : thread_.join();
}

}  // namespace stagewise
