#pragma once

#include "actors/admission/entrance.hpp"
#include "libpipeline/api/queue_state.hpp"
#include "libpipeline/compose/workload.hpp"
#include "libpipeline/report/profiler.hpp"

namespace stagewise {

namespace cluster {
class Cluster;
}

/// A stream from its opening or its last reset on. Requests in flight keep the one that they were
/// submitted with, so a reset needs no message.
struct detail::Lane {
  /// As in `Request`.
  std::uint64_t lane;
  std::uint64_t stream;
  std::shared_ptr<StreamState> state = std::make_shared<StreamState>();
};

/// What is behind a `Pipeline`, and what its streams and queues refer to.
struct detail::PipelineState {
  /// There is a workers if the options have workers, and then the workload's programs are portable.
  static Pipeline open(std::unique_ptr<Workload> workload, const Options& options,
                       std::shared_ptr<cluster::Cluster> workers, std::string title = "");
  /// Throws if it is gone.
  static std::shared_ptr<PipelineState> lock(const std::weak_ptr<PipelineState>& pipeline);
  /// Whether a result may depend on the earlier requests of its stream.
  static bool remembers(const Pipeline& pipeline);

  PipelineState(std::unique_ptr<Workload> compiled, const Options& wanted,
                std::shared_ptr<cluster::Cluster> workers);

  /// Waits until it is ready on the workers, if there are any.
  void prepare(const std::shared_ptr<const Topology>& deployment) const;
  /// Waits until the counts and the recording include the workers'.
  void audit() const;
  std::vector<HostInfo> hosts() const;

  void submit(Tensors inputs, const RequestOptions& asked, Receiver receiver);
  std::future<Tensors> submit(Tensors inputs, const RequestOptions& asked);

  /// A queue that is closed along with the pipeline.
  std::shared_ptr<QueueState> open_queue(Order order);
  void close();

  std::unique_ptr<Workload> workload;
  /// Null without workers.
  std::shared_ptr<cluster::Cluster> workers;
  PlanInfo plan;
  /// As the user gave them, which is how they are saved.
  Options given;
  Options options;
  /// For reports.
  std::string title;
  Profiler profiler;
  Entrance entrance;

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<QueueState>> queues_;
  bool is_closed_ = false;
};
using detail::PipelineState;

}  // namespace stagewise
