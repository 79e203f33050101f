#pragma once

#include "actors/admission/entrance.hpp"
#include "libpipeline/api/queue_state.hpp"
#include "libpipeline/compose/composition.hpp"
#include "libpipeline/report/profiler.hpp"

/// Where a composition, an entrance and perhaps workers are put together as a pipeline.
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

/// What the library's own parts may say of a request, beyond its options.
struct CallerHints {
  /// The caller does nothing else until the request has ended.
  bool will_wait = false;
  /// As in `Submission`, and in `Request`.
  bool is_brief = false;
  std::string_view label = {};
};

/// What is behind a `Pipeline`, and what its streams and queues refer to.
struct detail::PipelineState {
  /// A composition whose programs the stages hold.
  struct Installed {
    Composition composition;
    std::shared_ptr<const Version> version;
  };

  /// Gives a new state its composition, and waits until that is ready on the workers.
  static Pipeline open(std::shared_ptr<PipelineState> state, Composition composition);
  /// Throws if it is gone.
  static std::shared_ptr<PipelineState> lock(const std::weak_ptr<PipelineState>& pipeline);
  static PipelineState& of(Pipeline& pipeline) { return *pipeline.state_; }
  /// Whether a result may depend on the earlier requests of its stream.
  static bool remembers(const Pipeline& pipeline);

  /// Starts the executor, and connects to the workers.
  PipelineState(const Options& wanted, std::string name);

  /// What new requests run on.
  std::shared_ptr<const Installed> current() const;
  void set_params(const std::string& group, const Tensors& weights);

  /// Waits until the metrics and the recording include all that the workers have done.
  void audit() const;
  Metrics metrics() const;
  /// What one worker has done, by stage. `worker` is its name in `Pipeline::hosts`.
  std::map<std::size_t, StageMetrics> metrics_at(const std::string& worker) const;
  /// `given`, with the workers that are listed now.
  Options given_now() const;

  /// Throws for what is wrong with a request's inputs and outputs. It adds the optionals that the
  /// request leaves out.
  void check(Tensors& inputs, const RequestOptions& asked) const;

  /// Whether a request's caller could run it, without the actors.
  bool has_shortcut() const;

  void submit(Tensors inputs, const RequestOptions& asked, Receiver receiver,
              const CallerHints& hints = {});
  std::future<Tensors> submit(Tensors inputs, const RequestOptions& asked, bool will_wait = false);

  /// A queue that is closed along with the pipeline.
  std::shared_ptr<QueueState> open_queue(Order order);
  void close();

  /// Null without workers.
  std::shared_ptr<cluster::Cluster> workers;
  /// As the user gave them, which is how they are saved.
  Options given;
  Options options;
  Signature signature;
  PlanInfo plan;
  /// For reports.
  std::string title;
  /// `options.in_flight`, or what that has become as workers came and went.
  std::atomic<int> in_flight_limit = 0;
  Profiler profiler;
  Entrance entrance;

 private:
  void install(Composition composition, std::shared_ptr<const Topology> topology);
  std::shared_ptr<const Topology> topology_of(const Plan& whole) const;
  /// What inputs that fit the signature run on. It may add to them.
  std::shared_ptr<const Version> version_for(Tensors& inputs);
  /// A request that does not fit is marked as wrong, and nothing is thrown.
  Submission make_request(Tensors inputs, const RequestOptions& asked);

  /// Held while programs are compiled and installed, before `mutex_`.
  std::mutex installing_;
  /// For requests that override a lone model's optional inputs; null until there is one.
  std::shared_ptr<const Version> overriding_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Installed> current_;
  std::vector<std::weak_ptr<QueueState>> queues_;
  bool is_closed_ = false;
};
using detail::PipelineState;

}  // namespace stagewise
