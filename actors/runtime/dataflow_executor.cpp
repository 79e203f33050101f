#include "actors/runtime/executors.hpp"

namespace stagewise {
namespace {

/// Whether the plan is one model whose runs share nothing but weights: no state, order, batch or
/// bound of its own.
bool needs_no_actor(const Plan& plan, const Programs& programs) {
  if (plan.subgraphs.size() != 1 || !plan.states.empty()) {
    return false;
  }
  const Scheduling& scheduling = plan.subgraphs.begin()->scheduling;
  return (*programs.begin())->is_predictable() && scheduling.execution == Execution::ComputePool &&
         scheduling.cores.empty() && scheduling.concurrency == 0 && scheduling.batch.size == 1 &&
         !scheduling.in_order;
}

/// Turns the entrance's calls into messages to the coordinator.
class DataflowExecutor : public Executor {
 public:
  DataflowExecutor(Services services, const Coordinator::Supervise& supervise)
      : is_local_(!supervise),
        shortcut_(make_linear_executor(services)),
        coordinator_(new Coordinator(std::move(services), supervise)) {}

  std::shared_ptr<const Version> install(std::shared_ptr<const Topology> topology,
                                         Programs programs) override {
    // A lack of threads for a stage's own cores is then an error here, and not in an actor.
    if (is_local_) {
      for (const Subgraph& subgraph : topology->plan.subgraphs) {
        ComputePool::of(subgraph.scheduling, nullptr);
      }
    }
    const Version version{++last_version_, std::move(topology)};
    const bool has_shortcut = is_local_ && needs_no_actor(version.topology->plan, programs);
    const LinearVersion named{version, has_shortcut ? programs : Programs()};
    Coordinator* const coordinator = coordinator_.get();
    coordinator->post(
        [=, programs = std::move(programs)] { coordinator->install(version, programs); });
    return {new LinearVersion(named),
            [coordinator, post = coordinator->poster()](const LinearVersion* unused) {
              post([coordinator, number = unused->number] { coordinator->uninstall(number); });
              delete unused;
            }};
  }

  bool runs_on_caller() const override { return false; }

  void start(Delivery inputs) override { coordinator_->send(std::move(inputs)); }

  Executor* shortcut_for(const Request& request) override {
    const Programs& programs = static_cast<const LinearVersion&>(*request.version).programs;
    return programs.size() > 0 && !request.state ? shortcut_.get() : nullptr;
  }

  void sweep() override {
    if (!is_sweep_due_.exchange(true)) {
      coordinator_->post([this, coordinator = coordinator_.get()] {
        is_sweep_due_ = false;
        coordinator->sweep();
      });
    }
  }

 private:
  bool is_local_;
  std::unique_ptr<Executor> shortcut_;
  std::atomic<std::uint32_t> last_version_ = 0;
  /// So that a burst of stops sends one message.
  std::atomic<bool> is_sweep_due_ = false;
  ActorOwner<Coordinator> coordinator_;
};

}  // namespace

std::unique_ptr<Executor> make_dataflow_executor(Executor::Services services,
                                                 const Coordinator::Supervise& supervise) {
  return std::make_unique<DataflowExecutor>(std::move(services), supervise);
}

}  // namespace stagewise
