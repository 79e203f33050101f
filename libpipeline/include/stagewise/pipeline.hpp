#pragma once

#include <cstdint>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include <stagewise/plan_info.hpp>
#include <stagewise/tensor.hpp>

namespace stagewise {

enum class ExecutorKind : std::uint8_t {
  /// Each stage is an actor, and requests overlap.
  Dataflow,
  /// `submit` runs the stages one after another, on the calling thread.
  Linear,
};

/// A 0 leaves the choice to Stagewise.
struct Options {
  /// How many stages of about equal cost to cut the model into.
  int stages = 0;
  /// Names of tensors at which to cut in any case.
  std::vector<std::string> cuts = {};
  /// Compute threads; by default one for each core.
  int threads = 0;
  /// How many requests may be under way before `submit` waits.
  int in_flight = 0;
  ExecutorKind executor = ExecutorKind::Dataflow;
};

/// What a stage has done since the pipeline was loaded.
struct StageLoad {
  std::uint64_t requests = 0;
  /// Summed over its runs, several of which may be under way at once.
  double busy_seconds = 0;
};

namespace detail {
class Workload;
struct PipelineState;
struct StreamState;
}  // namespace detail

/// Requests that hand their state on to each other, in the order of submission. Use one from one
/// thread at a time. Destroying it closes it; its requests in flight go on.
class Stream {
 public:
  Stream(Stream&& other) noexcept = default;
  Stream& operator=(Stream&& other) noexcept = default;

  /// As `Pipeline::submit`. Throws if the stream is closed or its pipeline is gone.
  std::future<Tensors> submit(Tensors inputs);

  /// Later requests start from the initial state again.
  void reset();
  void close() { state_.reset(); }

 private:
  friend class Pipeline;

  explicit Stream(std::weak_ptr<detail::PipelineState> pipeline);

  std::weak_ptr<detail::PipelineState> pipeline_;
  std::shared_ptr<detail::StreamState> state_;
};

/// A loaded model or a built composition, ready for requests from any number of threads. Destroying
/// it waits for the requests in flight; their futures stay valid.
class Pipeline {
 public:
  Pipeline(Pipeline&& other) noexcept;
  Pipeline& operator=(Pipeline&& other) noexcept;
  ~Pipeline();

  /// Starts a request, after waiting for room if `in_flight` are under way. Futures become ready in
  /// the order of submission. A request that is wrong or fails throws an `Error` from its own
  /// future, and no other is affected.
  ///
  /// Inputs are not copied, so leave their elements alone until the future is ready. Outputs share
  /// memory with nothing, and one that was skipped is absent.
  std::future<Tensors> submit(Tensors inputs);

  /// Submits a request and waits for it.
  Tensors run(Tensors inputs) { return submit(std::move(inputs)).get(); }

  /// Streams run side by side. A request outside any stream starts from the initial state.
  Stream open_stream();

  /// Replaces some or all weights of a parameter group, for the requests submitted after it
  /// returns. No request sees a mixture. The work is done on the calling thread while requests go
  /// on, the tensors are copied, and after an `Error` nothing has changed.
  void set_params(const std::string& group, const Tensors& weights);

  /// An independent pipeline that shares this one's present weights, and its functions.
  Pipeline clone() const;

  /// What every request must give, in the model's order.
  const std::vector<TensorInfo>& inputs() const;
  /// Inputs for which the model has a default.
  const std::vector<TensorInfo>& optional_inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// The options in force, with every choice filled in.
  const Options& options() const;
  const PlanInfo& plan() const;
  /// One for each stage of `plan()`.
  std::vector<StageLoad> stage_loads() const;

 private:
  friend Pipeline load(const std::filesystem::path& model, const Options& options);
  friend class Builder;

  Pipeline(std::unique_ptr<detail::Workload> workload, const Options& options);

  std::shared_ptr<detail::PipelineState> state_;
};

/// Reads, cuts and compiles an ONNX model. Throws an `Error` that names the file and the cause.
Pipeline load(const std::filesystem::path& model, const Options& options = {});

}  // namespace stagewise
