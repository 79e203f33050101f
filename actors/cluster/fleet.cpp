#include "actors/cluster/fleet.hpp"

#include <future>

#include "actors/cluster/dispatcher.hpp"
#include "graph/base/error.hpp"

namespace stagewise::cluster {
namespace {

/// Has the actor start something, and waits for its end, or its error.
template <typename Begin>
void wait_for(const Dispatcher& dispatcher, const Begin& begin) {
  const auto promise = std::make_shared<std::promise<std::optional<std::string>>>();
  const Dispatcher::Done done = [promise](std::optional<std::string> error) {
    promise->set_value(std::move(error));
  };
  dispatcher.post([&begin, done] {
    try {
      begin(done);
    } catch (...) {
      done(current_error_message());
    }
  });
  if (const std::optional<std::string> error = promise->get_future().get()) {
    throw Error(*error);
  }
}

class ClusterExecutor : public Executor {
 public:
  explicit ClusterExecutor(Dispatcher& dispatcher) : dispatcher_(dispatcher) {}
  ClusterExecutor(const ClusterExecutor&) = delete;
  ClusterExecutor& operator=(const ClusterExecutor&) = delete;
  ~ClusterExecutor() override { dispatcher_.stop(); }

  bool runs_on_caller() const override { return false; }

  void start(Start request) override {
    dispatcher_.post(
        [this, request = std::move(request)]() mutable { dispatcher_.add(std::move(request)); });
  }

  void sweep() override {
    if (!is_sweep_due_.exchange(true)) {
      dispatcher_.post([this] {
        is_sweep_due_ = false;
        dispatcher_.sweep();
      });
    }
  }

 private:
  Dispatcher& dispatcher_;
  std::atomic<bool> is_sweep_due_ = false;
};

}  // namespace

Fleet::Fleet(FleetOptions options) : dispatcher_(std::make_unique<Dispatcher>(std::move(options))) {
  wait_for(*dispatcher_, [this](const Dispatcher::Done& done) { dispatcher_->connect(done); });
}

Fleet::~Fleet() = default;

Table<HostIndex, HostState> Fleet::hosts(const Plan* plan) const {
  Table<HostIndex, HostState> states;
  wait_for(*dispatcher_, [&](const Dispatcher::Done& done) {
    states = dispatcher_->hosts(plan);
    done({});
  });
  return states;
}

void Fleet::prepare(const std::shared_ptr<const Deployment>& deployment) {
  wait_for(*dispatcher_,
           [&](const Dispatcher::Done& done) { dispatcher_->prepare(deployment, done); });
}

void Fleet::audit() const {
  wait_for(*dispatcher_, [this](const Dispatcher::Done& done) { dispatcher_->audit(done); });
}

std::unique_ptr<Executor> Fleet::make_executor(Executor::Services services) {
  dispatcher_->post([this, services = std::move(services)] { dispatcher_->equip(services); });
  return std::make_unique<ClusterExecutor>(*dispatcher_);
}

}  // namespace stagewise::cluster
