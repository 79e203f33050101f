#pragma once

#include <cstdint>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include <stagewise/metrics.hpp>
#include <stagewise/plan_info.hpp>
#include <stagewise/precision.hpp>
#include <stagewise/report.hpp>
#include <stagewise/streams.hpp>

/// Loading a model or a composition, and running requests through it.
namespace stagewise {

enum class ExecutorKind : std::uint8_t {
  /// Each stage is an actor, and requests overlap.
  Dataflow,
  /// `submit` runs the stages one after another, on the calling thread.
  Linear,
};

/// What a pipeline does about workers that die, freeze or are cut off.
struct Failover {
  /// Whether stages that no worker can take may run on this machine.
  bool local_fallback = false;
  /// A request fails when so many workers have been lost while it was on them; or sooner, where it
  /// might otherwise take the last of three or more.
  int tries = 3;
  /// A worker counts as lost when nothing has come from it for this long.
  std::chrono::milliseconds silence{3000};
  /// How long requests wait for a lost worker, where a stage has no other place, before they fail.
  std::chrono::milliseconds patience{10'000};
  /// Gets a sentence when a worker is lost, joins or is left out. All requests wait while it runs,
  /// so it must not call the pipeline.
  std::function<void(const std::string&)> on_event = {};
};

/// A 0 leaves the choice to Stagewise.
struct Options {
  /// How many stages of about equal cost to cut the model into.
  int stages = 0;
  /// Names of tensors at which to cut in any case.
  std::vector<std::string> cuts = {};
  /// A file from `stagewise plan -o`, in place of those two. It also gives `inputs` and `outputs`
  /// where they are empty.
  std::filesystem::path plan = {};
  /// Names of any tensors between which to run just a part of the model. Those of the model's own
  /// inputs that are still needed stay inputs, and the others are accepted and ignored.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  /// Compute threads on this machine; by default one for each core that the process may use and has
  /// the quota for.
  int threads = 0;
  /// How many requests may be under way before the pipeline is full.
  int in_flight = 0;
  /// Likewise for the bytes of their inputs, of values between stages and of unread results; by
  /// default 1 GiB, or a quarter of the control group's limit on memory if that is less. A larger
  /// request runs alone.
  std::int64_t in_flight_bytes = 0;
  ExecutorKind executor = ExecutorKind::Dataflow;
  /// In order of preference, such as "cuda:1" and then "cpu", which is the default. One that cannot
  /// start is an error.
  std::vector<std::string> backends = {};
  /// Pins to backends, which need not be among those: by operator type, by the name of a node, or
  /// in a composition by "module" and "module.node".
  std::map<std::string, std::string> place = {};
  /// By default a pipeline file's, or else float32.
  std::optional<Precision> precision = {};
  /// Gives up the faster convolutions whose weights take several times the memory.
  bool low_memory = false;
  /// HOST:PORT of each `stagewise worker` that is to run the stages. A name with several addresses
  /// stands for a worker at each, and is looked up again every few seconds.
  std::vector<std::string> workers = {};
  /// A folder from `stagewise keys`. Workers at any but loopback addresses need one.
  std::filesystem::path keys = {};
  Failover failover = {};
  /// Pipelines that give the same name here share one `in_flight_bytes`, in this process and on
  /// each worker. The first sets it, and the others must give the same or 0.
  std::string budget = {};
};

/// What a stage has done since the pipeline was loaded.
struct StageLoad {
  std::uint64_t requests = 0;
  /// Summed over its runs, several of which may be under way at once.
  double busy_seconds = 0;
  /// From having all their inputs to starting, summed over the requests.
  double waiting_seconds = 0;
};

class Module;

/// A loaded model or a built composition, ready for requests from any number of threads. Destroying
/// it waits for the requests in flight, whose futures stay valid, and for any call of a function
/// that is still under way in this process.
class Pipeline {
 public:
  Pipeline(Pipeline&& other) noexcept;
  Pipeline& operator=(Pipeline&& other) noexcept;
  ~Pipeline();

  /// Starts a request, by default after waiting for room. Futures become ready in the order of
  /// submission. A request that is wrong, fails or is stopped throws an `Error` from its own
  /// future, and no other is affected. This call throws only for one that it does not take.
  ///
  /// Inputs are not copied, so leave their elements alone until the future is ready. Outputs share
  /// memory with nothing but the buffers of `RequestOptions::into`, and a skipped one is absent.
  std::future<Tensors> submit(Tensors inputs, const RequestOptions& options = {});

  /// Likewise, but `callback` gets the result. A pipeline's callbacks run one at a time, on a
  /// thread that does nothing else, and may submit.
  void submit(Tensors inputs, Callback callback, const RequestOptions& options = {});

  /// Submits a request and waits for it alone.
  Tensors run(Tensors inputs, RequestOptions options = {});

  /// Streams run side by side. A request outside any stream starts from the initial state.
  Stream open_stream();
  Queue open_queue(Order order = Order::Submission);
  Stepper open_stepper();

  /// Waits for the requests submitted so far, for their callbacks and for what those submit. Then
  /// it throws the first exception that a callback has thrown since the last call, if any has. A
  /// stage that is stuck in a request that was cancelled or timed out holds it up for a second.
  void drain();
  /// Takes no more requests, closes the queues, and drains.
  void close();

  /// The requests that have been taken and have not ended.
  std::size_t in_flight() const;
  /// What counts against `Options::in_flight_bytes` now.
  std::int64_t bytes_in_flight() const;

  /// Replaces some or all weights of a parameter group, for the requests submitted after it
  /// returns. No request sees a mixture. The work is done on the calling thread while requests go
  /// on, the tensors are copied, and after an `Error` nothing has changed.
  void set_params(const std::string& group, const Tensors& weights);

  /// An independent pipeline that shares this one's present weights, and its functions.
  Pipeline clone() const;

  /// Writes a pipeline file, from which `load` makes the same pipeline with its present weights.
  /// Models and libraries are named by their paths. A function that is neither built in nor from a
  /// library is refused.
  void save(const std::filesystem::path& yaml_file) const;

  /// What every request must give, in the model's order.
  const std::vector<TensorInfo>& inputs() const;
  /// Inputs for which the model has a default.
  const std::vector<TensorInfo>& optional_inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// The options in force, with every choice filled in.
  const Options& options() const;
  const PlanInfo& plan() const;
  /// The counters and histograms as they are now. It never waits for a worker.
  Metrics metrics() const;

  /// One for each stage of `plan()`. It waits for the workers' latest.
  std::vector<StageLoad> stage_loads() const;
  /// This machine and then the workers, as they are now; empty without workers.
  std::vector<HostInfo> hosts() const;

  /// Adds an entry as in `Options::workers`, to a pipeline that was loaded with some. It returns
  /// when the worker has answered or failed to; one that is down joins when it answers. Stages move
  /// there while requests go on.
  void add_worker(const std::string& address);
  /// Takes such an entry away, and returns when its stages have moved and its requests have ended.
  /// No request is lost. It throws, and the worker stays, if a stage would have no other place.
  void remove_worker(const std::string& address);

  /// Records the requests that are submitted from now on, and forgets any before.
  void start_profiling(ProfileDetail detail = ProfileDetail::Kernels);
  /// Later requests are not recorded. The report stays.
  void stop_profiling();
  /// What has been recorded so far, which any thread may ask while requests run. Without any
  /// profiling, it is the graph with nothing run.
  Report report() const;

 private:
  friend struct detail::PipelineState;

  explicit Pipeline(std::shared_ptr<detail::PipelineState> state);

  std::shared_ptr<detail::PipelineState> state_;
};

/// Reads, cuts and compiles an ONNX model, or a pipeline file if the name ends in .yaml or .yml.
/// Throws an `Error` that names the file and the cause.
Pipeline load(const std::filesystem::path& model, const Options& options = {});

/// A pipeline of one module, whose ports are its inputs and outputs.
Pipeline load(const Module& module, const Options& options = {});

}  // namespace stagewise
