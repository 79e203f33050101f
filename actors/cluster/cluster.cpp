#include "actors/cluster/cluster.hpp"

#include <future>

#include "actors/cluster/supervisor.hpp"
#include "graph/base/error.hpp"

namespace stagewise::cluster {
namespace {

/// Has the actor start something, and waits for its end, or its error.
template <typename Begin>
void wait_for(const Supervisor& supervisor, const Begin& begin) {
  const auto promise = std::make_shared<std::promise<std::optional<std::string>>>();
  const Supervisor::Done done = [promise](std::optional<std::string> error) {
    promise->set_value(std::move(error));
  };
  supervisor.post([&begin, done] {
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
  explicit ClusterExecutor(Supervisor& supervisor) : supervisor_(supervisor) {}
  ClusterExecutor(const ClusterExecutor&) = delete;
  ClusterExecutor& operator=(const ClusterExecutor&) = delete;
  ~ClusterExecutor() override { supervisor_.stop(); }

  bool runs_on_caller() const override { return false; }

  void start(Start request) override {
    supervisor_.post(
        [this, request = std::move(request)]() mutable { supervisor_.add(std::move(request)); });
  }

  void sweep() override {
    if (!is_sweep_due_.exchange(true)) {
      supervisor_.post([this] {
        is_sweep_due_ = false;
        supervisor_.sweep();
      });
    }
  }

 private:
  Supervisor& supervisor_;
  std::atomic<bool> is_sweep_due_ = false;
};

}  // namespace

Cluster::Cluster(ClusterOptions options)
    : supervisor_(std::make_unique<Supervisor>(std::move(options))) {
  wait_for(*supervisor_, [this](const Supervisor::Done& done) { supervisor_->connect(done); });
}

Cluster::~Cluster() = default;

Table<HostIndex, HostState> Cluster::hosts(const Plan* plan) const {
  Table<HostIndex, HostState> states;
  wait_for(*supervisor_, [&](const Supervisor::Done& done) {
    states = supervisor_->hosts(plan);
    done({});
  });
  return states;
}

void Cluster::prepare(const std::shared_ptr<const Topology>& deployment) {
  wait_for(*supervisor_,
           [&](const Supervisor::Done& done) { supervisor_->prepare(deployment, done); });
}

void Cluster::audit() const {
  wait_for(*supervisor_, [this](const Supervisor::Done& done) { supervisor_->audit(done); });
}

std::unique_ptr<Executor> Cluster::make_executor(Executor::Services services) {
  supervisor_->post([this, services = std::move(services)] { supervisor_->equip(services); });
  return std::make_unique<ClusterExecutor>(*supervisor_);
}

}  // namespace stagewise::cluster
