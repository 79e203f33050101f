#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <variant>

#include <stagewise/tensor.hpp>

/// How a module is cut, batched and scheduled.
namespace stagewise {

class Module;

/// One standard ONNX operator, applied to tensors by name. An empty name leaves an input out.
struct Node {
  using Attribute = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>,
                                 std::vector<float>, Tensor>;

  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes = {};
};

struct BatchInput {
  /// Where requests are joined. Without one, requests merge only if they have equal values here.
  std::optional<int> axis = 0;
  /// Lets requests merge whose other sizes differ: the shorter are filled up with this.
  std::optional<double> padding = {};
};

struct BatchOutput {
  /// Where the requests are parted again. Without one, each gets the whole.
  std::optional<int> axis = 0;
  /// A padded input. Along each axis on which that was filled up, this is cut back.
  std::string padded_like = {};
};

/// Runs several requests, or items of a fan-out, in one call. If that fails, each runs alone.
struct Batching {
  /// The most requests in a call; with 1 there is no batching.
  int size = 1;
  /// How long a request waits for others.
  std::chrono::microseconds delay{1000};
  /// Only the ports that differ from the defaults.
  std::map<std::string, BatchInput> inputs = {};
  std::map<std::string, BatchOutput> outputs = {};
};

enum class RunsOn : std::uint8_t {
  ComputeThread,
  /// For a function that waits for I/O: it gets threads of its own, and holds no compute thread.
  BlockingThread,
  /// For one that takes a few microseconds: it saves a trip, but every stage waits while it runs.
  Handler,
};

struct FunctionOptions {
  /// How many calls may be under way at once, in all pipelines together; 0 for any number.
  int concurrency = 1;
  /// It sees the requests of each stream one at a time, as they were submitted. Requests outside
  /// any stream count as one stream.
  bool in_order = false;
  RunsOn runs_on = RunsOn::ComputeThread;
  /// The processors that it runs on; if empty, any.
  std::vector<int> cores = {};
  Batching batching = {};
  /// Where it runs if the pipeline has workers: their addresses, their places in `Options::workers`
  /// from "0", or "local". Only a built-in or a library's function can run on a worker.
  std::vector<std::string> workers = {};
};

/// Gives the function module that stands in for a node of a model. Its ports are, in order, the
/// node's inputs and outputs, less those that the node leaves out.
using Replacement = std::function<Module(const Node&)>;

struct ModelOptions {
  /// How it is cut further, and which part of it to take; as in `Options`.
  int stages = 0;
  std::vector<std::string> cuts = {};
  std::filesystem::path plan = {};
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  /// How many requests each of its stages may run at once; 0 for any number.
  int concurrency = 0;
  /// The processors that it runs on, with a thread for each; if empty, the pipeline's threads.
  std::vector<int> cores = {};
  Batching batching = {};
  /// By the name of a node, or else by operator type, such as "Relu" or "com.example.MyOp".
  std::map<std::string, Replacement> replace = {};
  /// As in `FunctionOptions`. The stages that it is cut into are spread over them.
  std::vector<std::string> workers = {};
  /// As in `Options`, whose list stands in for an empty one and whose pins win.
  std::vector<std::string> backends = {};
  std::map<std::string, std::string> place = {};
};

}  // namespace stagewise
