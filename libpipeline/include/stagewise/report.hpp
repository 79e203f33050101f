#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <stagewise/metrics.hpp>
#include <stagewise/tensor.hpp>

/// What profiling has found, and its forms as files.
namespace stagewise {

enum class ProfileDetail : std::uint8_t {
  /// Requests and stages. The report then has no nodes and no edges.
  Stages,
  Kernels,
};

/// The graph that really ran, after fusion and placement, and where its time went. All times are in
/// seconds, and moments count from the first request's submission.
struct Report {
  struct Verdict {
    std::uint64_t requests = 0;
    /// Of those, how many failed or were stopped. The rate and the latencies leave them out.
    std::uint64_t failed = 0;
    double seconds = 0;
    double throughput = 0;
    /// To within 1%.
    double latency_p50 = 0;
    double latency_p99 = 0;
    double mean_in_flight = 0;
    /// The stage with the highest busy share; absent if none has run.
    std::optional<std::size_t> bottleneck;
    std::string finding;
    std::vector<std::string> advice;
  };

  /// A machine, where the pipeline has workers.
  struct Host {
    /// A worker's address, or "local".
    std::string name;
    int threads = 0;
    /// Of those threads' time, from 0 to 1.
    double busy_share = 0;
  };

  struct Stage {
    /// Its first and last layers.
    std::string name;
    std::string backend;
    std::uint64_t requests = 0;
    /// Summed over its runs.
    double busy_seconds = 0;
    /// How many runs it can have under way at once.
    std::size_t capacity = 1;
    /// How much of that capacity it used, from 0 to 1.
    double busy_share = 0;
    /// From having all their inputs to starting, summed over its requests.
    double waiting_seconds = 0;
    /// As the model stores them, and what its kernels derive from them.
    std::int64_t weight_bytes = 0;
    /// The most scratch memory that one run has needed.
    std::int64_t scratch_bytes = 0;
    /// Among `hosts`: those that have it now, or have run it.
    std::vector<std::size_t> hosts = {};
    /// The mean size of a run as a share of the batch size; 0 unless the stage makes batches.
    double batch_fill = 0;
    /// The share of padding in the batch of its average request.
    double padding = 0;
  };

  struct Value {
    std::string name;
    ElementType type = ElementType::Undefined;
    /// As last seen, and absent if it never was. Of a sequence, its length.
    std::optional<Shape> shape = {};
    /// "row_major", "channels_last" or "unknown".
    std::string layout = "unknown";
    /// The mean.
    std::int64_t bytes = 0;
  };

  /// One kernel.
  struct Node {
    std::string name;
    /// The layers that it stands for, and their operators.
    std::vector<std::string> original_names;
    std::vector<std::string> original_types;
    std::string implementation;
    std::size_t stage = 0;
    /// The control flow that it is inside, as in "loop/body"; or empty.
    std::string within;
    std::vector<Value> outputs;
    /// 0 if it never ran.
    std::uint64_t calls = 0;
    /// Both summed over its calls. Only products and convolutions count operations.
    double seconds = 0;
    double flops = 0;
  };

  struct Edge {
    /// Among `nodes`; absent for the pipeline's own inputs and outputs.
    std::optional<std::size_t> from;
    std::optional<std::size_t> to;
    /// Which of the outputs of `from` it is.
    std::size_t output = 0;
    Value value;
  };

  /// A value that goes from one stage to another.
  struct Transfer {
    std::size_t from = 0;
    std::size_t to = 0;
    Value value;
    std::uint64_t count = 0;
  };

  struct RemovedLayer {
    std::string name;
    std::string type;
    /// "unused", "constant", "shape" or "inlined".
    std::string reason;
  };

  struct Request {
    std::uint64_t number = 0;
    double submitted = 0;
    double ended = 0;
    bool has_failed = false;
  };

  /// A request, or an item of it, at a stage.
  struct Run {
    std::uint64_t request = 0;
    std::size_t stage = 0;
    std::size_t thread = 0;
    double ready = 0;
    double start = 0;
    double end = 0;
    /// Among `hosts`, if there are any.
    std::size_t host = 0;
  };

  /// In the form that the name ends in: .json, .trace.json, .html, .dot, .svg or .onnx.
  void save(const std::filesystem::path& file) const;

  /// The table of stages and the verdict, for a terminal.
  std::string summary() const;

  /// The name of the model's file, if there is one.
  std::string title;
  Verdict verdict;
  std::vector<Host> hosts;
  std::vector<Stage> stages;
  /// In the order of execution, where a body's nodes come before their owner.
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<Transfer> transfers;
  std::vector<RemovedLayer> optimised_out;
  /// The latest 10,000 runs by their start, and their requests.
  std::vector<Run> runs;
  std::vector<Request> requests;
  /// For a language model, since it was loaded. Its requests are the steps.
  std::optional<GenerationMetrics> generation = {};
};

}  // namespace stagewise
