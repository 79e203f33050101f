#pragma once

#include "actors/admission/executor.hpp"
#include "actors/cluster/cluster_options.hpp"
#include "actors/cluster/history.hpp"
#include "actors/cluster/placer.hpp"
#include "actors/threads/thread_pool.hpp"

/// What a pipeline uses to run on workers, and to ask about them.
namespace stagewise::cluster {

class Supervisor;

struct HostState {
  HostProfile profile;
  /// Why it is not usable; or empty.
  std::string problem;
  /// As measured. The profile's figures are rounded.
  double gflops = 0;
  std::int64_t memory_bytes = 0;
  double bandwidth = 0;
  std::int64_t bytes_sent = 0;
  std::vector<SubgraphIndex> stages;
  /// What meters know it by. Once the worker is gone, another may get it.
  HostIndex index;
  /// What recordings and the `History` know it by. No other gets it.
  std::uint32_t serial = 0;
  /// When it first answered.
  Clock::time_point joined_at;
};
/// This machine, and then the workers in the order of their entries.
using HostStates = std::vector<HostState>;
using HostWatcher = std::function<void(const HostStates&)>;

/// One pipeline's workers, as its callers see them. Any thread may use it but that of its actors.
class Cluster {
 public:
  explicit Cluster(ClusterOptions options);

  /// Waits until each worker has answered or failed to, and throws if none has, unless it may fall
  /// back. The cluster must outlive this one executor, and the other functions are for its life.
  std::unique_ptr<Executor> make_executor(Executor::Services services);

  /// With the stages that each has of that topology, if one is given.
  HostStates hosts(const Topology* topology = nullptr) const;
  History history() const;
  /// The watcher is called on the coordinator's strand, soon after workers have come or gone.
  void watch(HostWatcher watcher) const;

  /// The addresses and names that are listed now.
  std::vector<Address> entries() const;
  /// As the public `add_worker` and `remove_worker`.
  void add(const Address& entry) const;
  void remove(const Address& entry) const;
  /// Replaces the options' resolver and its interval, as tests do.
  void look_up_with(Resolve resolver, Network::Duration interval);

  /// Waits until the version is ready on its hosts, and throws if it cannot be. Requests for one
  /// that is not ready wait for that themselves.
  void await(const Version& version) const;
  /// Waits until the stages' metrics and the latest recorder have all that the workers did.
  void audit() const;
  std::uint64_t replays() const;

 private:
  /// Has the coordinator begin something, and waits for its end, or throws its error.
  void wait_for(const std::function<void(const Done&)>& begin) const;

  ClusterOptions options_;
  std::shared_ptr<Network> network_;
  Supervisor* supervisor_ = nullptr;
  Post post_;
};

}  // namespace stagewise::cluster
