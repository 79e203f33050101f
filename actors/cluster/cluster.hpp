#pragma once

#include "actors/admission/executor.hpp"
#include "actors/cluster/cluster_options.hpp"
#include "actors/cluster/placer.hpp"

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
};

/// One pipeline's workers, as its callers see them. Any thread may use it but that of its actors.
class Cluster {
 public:
  /// Waits until each worker has answered or failed to. Throws if none has, unless it may fall
  /// back.
  explicit Cluster(ClusterOptions options);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  /// With the stages that each has of that plan, if one is given.
  Table<HostIndex, HostState> hosts(const Plan* plan = nullptr) const;

  /// Once there is an executor: waits until the deployment is ready on its hosts, and throws if it
  /// cannot be. Requests for one that has not been prepared wait for that themselves.
  void prepare(const std::shared_ptr<const Topology>& deployment);
  /// Waits until the deployments' counts and the latest recorder have all that the workers did.
  void audit() const;

  /// There can be one, and after it is destroyed, nothing else may be called.
  std::unique_ptr<Executor> make_executor(Executor::Services services);

 private:
  std::unique_ptr<Supervisor> supervisor_;
};

}  // namespace stagewise::cluster
