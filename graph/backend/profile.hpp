#pragma once

#include <chrono>
#include <mutex>
#include <span>

#include "graph/ir/graph.hpp"
#include "graph/tensor/layout.hpp"

/// What a backend tells of a program, and of its runs while they are profiled.
namespace stagewise {

/// Operations that run as one kernel.
struct NodeInfo {
  struct Output {
    std::string name;
    ElementType type = ElementType::Undefined;

    bool operator==(const Output&) const = default;
  };

  /// `group` is in topological order, and only its last operation's outputs are read outside.
  static NodeInfo of(const Graph& graph, const std::vector<OperationIndex>& group,
                     std::string_view implementation);

  bool operator==(const NodeInfo&) const = default;

  std::vector<std::string> names;
  std::vector<std::string> types;
  std::string implementation;
  /// Each is the latest output of that name before this node, or else an input or a constant.
  std::vector<std::string> inputs;
  std::vector<Output> outputs;
  /// The bodies that it is inside, outermost first, as in "loop/body".
  std::string within;
};

struct ProgramInfo {
  /// Adds the nodes of a program that runs within this one.
  void append(ProgramInfo inner);

  /// In the order in which they end, so a body's come before its owner.
  std::vector<NodeInfo> nodes;
  /// What the nodes call the ports.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Operations of its graph that no node stands for.
  std::vector<RemovedOperation> removed;
  std::int64_t weight_bytes = 0;
};

/// The bytes of the graph's own constants.
std::int64_t weight_bytes_of(const Graph& graph);

/// A value without its elements.
struct TensorNote {
  static TensorNote of(const Tensor& tensor);

  ElementType type = ElementType::Undefined;
  Shape shape;
  Layout layout = Layout::RowMajor;
  std::int64_t bytes = 0;
};

/// What a node does in a run with certain shapes.
struct NodeWork {
  /// Empty if it is the node's usual one.
  std::string implementation;
  std::vector<TensorNote> outputs;
  /// Of products and convolutions, by their direct algorithms; otherwise 0.
  double flops = 0;
};

/// Sums up the runs of one program's nodes. Any thread may use it.
class NodeLog {
 public:
  struct Tally {
    std::uint64_t calls = 0;
    std::chrono::nanoseconds time{};
    double flops = 0;
    /// For each output, over all calls.
    std::vector<std::int64_t> bytes;
    /// Null before the first call.
    std::shared_ptr<const NodeWork> last;
  };
  struct Totals {
    std::vector<Tally> nodes;
    /// The most that one run has needed.
    std::int64_t scratch_bytes = 0;
  };

  explicit NodeLog(std::size_t nodes) : totals_{std::vector<Tally>(nodes)} {}

  /// One call each of the nodes from `first` on.
  void record(std::size_t first, std::span<const std::chrono::nanoseconds> times,
              const std::shared_ptr<const std::vector<NodeWork>>& work,
              std::int64_t scratch_bytes = 0);

  /// For a node that is timed on its own, and has just made those outputs.
  void record_one(std::size_t node, std::chrono::nanoseconds time,
                  const std::vector<Tensor>& outputs);
  Totals totals() const;
  /// The totals so far, after which it starts again.
  Totals take();
  /// Adds the totals of the same program elsewhere. Those of other nodes are ignored.
  void add(const Totals& more);

 private:
  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace stagewise
