#include <caf/send.hpp>

#include "actors/net/actor_thread.hpp"
#include "actors/runtime/coordinator.hpp"

namespace stagewise {
namespace {

class DataflowExecutor : public Executor {
 public:
  explicit DataflowExecutor(Services services)
      : surroundings_{std::move(services)},
        thread_(
            {},
            [this](caf::actor_system& system) {
              coordinator_ = spawn_coordinator(system, surroundings_);
            },
            [this] { surroundings_.tasks.wait_until_empty(); }) {}

  DataflowExecutor(const DataflowExecutor&) = delete;
  DataflowExecutor& operator=(const DataflowExecutor&) = delete;

  ~DataflowExecutor() override { caf::anon_send(std::exchange(coordinator_, {}), Stop()); }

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
  Surroundings surroundings_;
  caf::actor coordinator_;
  ActorThread thread_;  // Last, so that it is joined first.
};

}  // namespace

std::unique_ptr<Executor> make_dataflow_executor(Executor::Services services) {
  return std::make_unique<DataflowExecutor>(std::move(services));
}

}  // namespace stagewise
