#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/send.hpp>
#include <future>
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
  explicit DataflowExecutor(Services services) : surroundings_{std::move(services)} {
    std::promise<void> started;
    std::future<void> is_up = started.get_future();
    owner_ = std::jthread([this, started = std::move(started)]() mutable {
      try {
        host_actors(started);
      } catch (...) {
        started.set_exception(std::current_exception());
      }
    });
    is_up.get();
  }

  DataflowExecutor(const DataflowExecutor&) = delete;
  DataflowExecutor& operator=(const DataflowExecutor&) = delete;

  ~DataflowExecutor() override { stop_.set_value(); }

  bool runs_on_caller() const override { return false; }

  void start(Start request) override {
    const std::lock_guard lock(surroundings_.starts_mutex);
    surroundings_.starts.push_back(std::move(request));
    if (surroundings_.starts.size() == 1) {
      caf::anon_send(coordinator_, Admitted());
    }
  }

  void sweep() override {
    if (!surroundings_.is_sweep_due.exchange(true)) {
      caf::anon_send(coordinator_, Sweep());
    }
  }

 private:
  /// An actor system hangs in its destructor unless the thread that made it, and that alone,
  /// spawns on it and destroys it. Other threads only ever call `anon_send`.
  void host_actors(std::promise<void>& started) {
    caf::actor_system_config config;
    configure(config);
    caf::actor_system system(config);
    coordinator_ = spawn_coordinator(system, surroundings_);
    const std::future<void> stop = stop_.get_future();
    started.set_value();

    stop.wait();
    caf::anon_send(std::exchange(coordinator_, {}), Stop());
    system.await_all_actors_done();
    surroundings_.tasks.wait_until_empty();
  }

  Surroundings surroundings_;
  caf::actor coordinator_;
  std::promise<void> stop_;
  std::jthread owner_;  // Last, so that it is joined first.
};

}  // namespace

std::unique_ptr<Executor> make_dataflow_executor(Executor::Services services) {
  return std::make_unique<DataflowExecutor>(std::move(services));
}

}  // namespace stagewise
