#include "libpipeline/backends/ort/program.hpp"

#include <algorithm>
#include <condition_variable>
#include <thread>

#include "graph/base/error.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/backends/segment.hpp"

namespace stagewise::ort {
namespace {

/// The library reads all nodes of a file by one opset, even those of a function that has another.
std::vector<std::vector<OperationIndex>> split_by_opset(const Graph& graph) {
  std::vector<std::vector<OperationIndex>> parts(1);
  Opsets opsets;
  for (const OperationIndex index : graph.operations.indices()) {
    const Operation& operation = graph.operations[index];
    const std::string domain = operation.domain == group_domain ? "" : operation.domain;
    if (opsets.emplace(domain, operation.opset).first->second != operation.opset) {
      parts.emplace_back();
      opsets = {{domain, operation.opset}};
    }
    parts.back().push_back(index);
  }
  return parts;
}

/// Ends a run that nobody waits for any more.
std::jthread watch(const RunContext& context, OrtRunOptions* options) {
  return std::jthread([&context, options](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!stop.stop_requested() && !context.is_stopped()) {
      never.wait_for(lock, stop, std::chrono::milliseconds(10), [] { return false; });
    }
    api().ReleaseStatus(api().RunOptionsSetTerminate(options));
  });
}

class OrtProgram : public BufferProgram {
 public:
  OrtProgram(const Graph& graph, std::vector<PortUse> uses, const OrtSessionOptions& options)
      : inputs_(graph.inputs),
        outputs_(graph.outputs),
        operands_(graph.names.size()),
        uses_(std::move(uses)),
        may_loop_(std::ranges::any_of(graph.operations,
                                      [](const Operation& one) { return !one.bodies().empty(); })) {
    shapes_ = mapped(graph.outputs, [&](OperandIndex output) { return graph.facts[output].shape; });
    for (const Segment& segment : segments_of(graph, split_by_opset(graph))) {
      const Graph own = extract(graph, segment.operations, segment.inputs, segment.outputs);
      const Session& session = sessions_.emplace_back(segment, Session(own, options)).second;
      for (std::size_t port = 0; port < own.outputs.size(); ++port) {
        within("tensor", own.names[own.outputs[port]], [&] { session.output(port); });
      }
    }
  }

  std::vector<Value> run_into(const std::vector<Value>& values,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override {
    const auto inputs =
        mapped(values, [](const Value& value) { return to_row_major(std::get<Tensor>(value)); });
    std::vector<Tensor> outputs(outputs_.size());
    for (std::size_t port = 0; port < std::min(destinations.size(), outputs.size()); ++port) {
      const Tensor& buffer = destinations[port];
      if (uses_[port] == PortUse::Result && buffer && buffer.shape() == shapes_[port] &&
          !overlaps(buffer, inputs)) {
        outputs[port] = buffer;
      }
    }
    if (may_loop_) {
      const auto options = make(api().ReleaseRunOptions, api().CreateRunOptions);
      const std::jthread watcher = watch(context, options.get());
      run_sessions(inputs, outputs, options.get());
    } else {
      run_sessions(inputs, outputs, nullptr);
    }

    return mapped<Value>(outputs, [&](const Tensor& output) {
      return overlaps(output, outputs) ? output.clone() : output;
    });
  }

 private:
  static bool overlaps(const Tensor& tensor, const std::vector<Tensor>& others) {
    return std::ranges::any_of(others, [&](const Tensor& other) {
      return &other != &tensor && share_memory(tensor, other);
    });
  }

  /// As `Session::run`.
  void run_sessions(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs,
                    const OrtRunOptions* options) const {
    Table<OperandIndex, Tensor> values(operands_);
    const auto take = [&](const std::vector<OperandIndex>& operands) {
      return mapped(operands, [&](auto one) { return values[one]; });
    };
    const auto put = [&](const std::vector<OperandIndex>& operands, const auto& tensors) {
      for (std::size_t port = 0; port < operands.size(); ++port) {
        values[operands[port]] = tensors[port];
      }
    };
    put(outputs_, outputs);
    put(inputs_, inputs);
    for (const auto& [segment, session] : sessions_) {
      const std::vector<Tensor> given = take(segment.inputs);
      std::vector<Tensor> made = take(segment.outputs);
      session.run(given, made, options);
      for (Tensor& output : made) {
        // The library does not keep an input alive for an output that is a view of it.
        output = overlaps(output, given) ? output.clone() : output;
      }
      put(segment.outputs, made);
      put(segment.last_read, std::vector<Tensor>(segment.last_read.size()));
    }
    outputs = take(outputs_);
  }

  std::vector<OperandIndex> inputs_;
  std::vector<OperandIndex> outputs_;
  std::size_t operands_;
  std::vector<PortUse> uses_;
  std::vector<std::optional<Shape>> shapes_;
  std::vector<std::pair<Segment, Session>> sessions_;
  bool may_loop_;
};

}  // namespace

std::shared_ptr<const Program> compile_program(const Graph& graph, std::vector<PortUse> uses,
                                               const OrtSessionOptions& options) {
  return std::make_shared<OrtProgram>(graph, std::move(uses), options);
}

}  // namespace stagewise::ort
