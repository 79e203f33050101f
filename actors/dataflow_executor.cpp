#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/send.hpp>
#include <thread>

#include "actors/coordinator.hpp"

namespace stagewise {
namespace {

/// Actors only pass messages here, which one thread does best; CAF's default spins on four.
void configure(caf::actor_system_config& config) {
  config.set("scheduler.policy", caf::atom("sharing"));
  config.set("scheduler.max-threads", 1);
  // Otherwise a busy actor keeps the thread until its mailbox is empty.
  config.set("scheduler.max-throughput", 16);
}

class DataflowExecutor : public Executor {
 public:
  DataflowExecutor(std::shared_ptr<ComputePool> pool, std::size_t in_flight)
      : services_{std::move(pool), in_flight}, entrance_(in_flight) {
    std::promise<void> started;
    std::future<void> start = started.get_future();
    owner_ = std::jthread([this, started = std::move(started)]() mutable {
      try {
        host_actors(started);
      } catch (...) {
        started.set_exception(std::current_exception());
      }
    });
    start.get();
  }

  DataflowExecutor(const DataflowExecutor&) = delete;
  DataflowExecutor& operator=(const DataflowExecutor&) = delete;

  ~DataflowExecutor() override {
    entrance_.wait_until_empty();
    stop_.set_value();
  }

  std::future<Tensors> submit(Request request) override {
    const Submit message{std::make_shared<Submit::Contents>(
        Submit::Contents{.pass = entrance_.enter(), .request = std::move(request)})};
    std::future<Tensors> result = message.contents->promise.get_future();
    caf::anon_send(coordinator_, message);
    return result;
  }

 private:
  /// An actor system hangs in its destructor unless the thread that made it, and that alone,
  /// spawns on it and destroys it. Other threads only ever call `anon_send`.
  void host_actors(std::promise<void>& started) {
    caf::actor_system_config config;
    configure(config);
    caf::actor_system system(config);
    coordinator_ = spawn_coordinator(system, services_);
    const std::future<void> stop = stop_.get_future();
    started.set_value();

    stop.wait();
    caf::anon_send(std::exchange(coordinator_, {}), Stop());
    system.await_all_actors_done();
    services_.tasks.wait_until_empty();
  }

  Services services_;
  Gate entrance_;
  caf::actor coordinator_;
  std::promise<void> stop_;
  std::jthread owner_;  // Last, so that it is joined first.
};

}  // namespace

std::unique_ptr<Executor> make_dataflow_executor(std::shared_ptr<ComputePool> pool,
                                                 std::size_t in_flight) {
  return std::make_unique<DataflowExecutor>(std::move(pool), in_flight);
}

}  // namespace stagewise
