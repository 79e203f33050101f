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
}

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
  /// memory with nothing.
  std::future<Tensors> submit(Tensors inputs);

  /// Submits a request and waits for it.
  Tensors run(Tensors inputs) { return submit(std::move(inputs)).get(); }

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

  struct State;
  std::unique_ptr<State> state_;
};

/// Reads, cuts and compiles an ONNX model. Throws an `Error` that names the file and the cause.
Pipeline load(const std::filesystem::path& model, const Options& options = {});

}  // namespace stagewise
