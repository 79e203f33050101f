#include "actors/cluster/cluster.hpp"

#include <future>

#include "actors/cluster/supervisor.hpp"
#include "actors/runtime/executors.hpp"
#include "graph/base/error.hpp"

namespace stagewise::cluster {

Cluster::Cluster(ClusterOptions options)
    : options_(std::move(options)), network_(Network::shared(options_.keys)) {}

std::unique_ptr<Executor> Cluster::make_executor(Executor::Services services) {
  auto executor = make_dataflow_executor(std::move(services), [this](Coordinator& coordinator) {
    auto supervisor = std::make_unique<Supervisor>(options_, *network_, coordinator);
    supervisor_ = supervisor.get();
    post_ = coordinator.poster();
    return supervisor;
  });
  wait_for([this](const Done& done) { supervisor_->connect(done); });
  return executor;
}

void Cluster::wait_for(const std::function<void(const Done&)>& begin) const {
  const auto promise = std::make_shared<std::promise<std::optional<std::string>>>();
  std::future<std::optional<std::string>> end = promise->get_future();
  const Done done = [promise](std::optional<std::string> error) {
    promise->set_value(std::move(error));
  };
  post_([begin, done] {
    try {
      begin(done);
    } catch (...) {
      done(current_error_message());
    }
  });
  if (const std::optional<std::string> error = end.get()) {
    throw Error(*error);
  }
}

HostStates Cluster::hosts(const Topology* topology) const {
  HostStates states;
  wait_for([&](const Done& done) {
    states = supervisor_->hosts(topology);
    done({});
  });
  return states;
}

History Cluster::history() const {
  History copy;
  wait_for([&](const Done& done) {
    copy = supervisor_->history();
    done({});
  });
  return copy;
}

void Cluster::watch(HostWatcher watcher) const {
  wait_for([&](const Done& done) {
    supervisor_->watch(std::move(watcher));
    done({});
  });
}

std::vector<Address> Cluster::entries() const {
  std::vector<Address> addresses;
  wait_for([&](const Done& done) {
    addresses = supervisor_->list().entries();
    done({});
  });
  return addresses;
}

void Cluster::add(const Address& entry) const {
  wait_for([&](const Done& done) { supervisor_->list().add(entry, done); });
}

void Cluster::remove(const Address& entry) const {
  wait_for([&](const Done& done) { supervisor_->list().remove(entry, done); });
}

void Cluster::look_up_with(Resolve resolver, Network::Duration interval) {
  wait_for([&](const Done& done) {
    options_.resolve = std::move(resolver);
    options_.lookup_interval = interval;
    done({});
  });
}

void Cluster::await(const Version& version) const {
  wait_for([&](const Done& done) { supervisor_->await(version.number, done); });
}

void Cluster::audit() const {
  wait_for([this](const Done& done) { supervisor_->audit(done); });
}

std::uint64_t Cluster::replays() const {
  return supervisor_->replays();
}

}  // namespace stagewise::cluster
