#include "libpipeline/backends/ort/program.hpp"

#include <algorithm>
#include <condition_variable>
#include <thread>

#include "graph/onnx/writer.hpp"
#include "graph/strided.hpp"
#include "graph/tensor.hpp"

namespace stagewise::ort {
namespace {

/// The library works out the outputs' shapes for itself.
std::string encode(Graph graph) {
  for (const OperandIndex output : graph.outputs) {
    graph.facts[output].shape.reset();
  }
  return encode_model(graph, {.renames_twins = true});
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

class OrtProgram : public Program {
 public:
  OrtProgram(const Graph& graph, std::vector<PortUse> uses, const SessionSettings& settings)
      : session_(encode(graph), *settings.options(true)),
        uses_(std::move(uses)),
        may_loop_(std::any_of(graph.operations.begin(), graph.operations.end(),
                              [](const Operation& one) { return !one.bodies().empty(); })) {
    for (const OperandIndex output : graph.outputs) {
      outputs_.push_back(graph.facts[output]);
    }
  }

  std::vector<Value> run(const std::vector<Value>& values,
                         const RunContext& context) const override {
    return run_into(values, {}, context);
  }

  std::vector<Value> run_into(const std::vector<Value>& values,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override {
    std::vector<Tensor> inputs(values.size());
    std::ranges::transform(values, inputs.begin(), [](const Value& value) {
      return to_row_major(std::get<Tensor>(value));
    });
    std::vector<Tensor> outputs(outputs_.size());
    for (std::size_t port = 0; port < std::min(destinations.size(), outputs.size()); ++port) {
      const Tensor& buffer = destinations[port];
      if (uses_[port] == PortUse::Result && buffer && buffer.shape() == outputs_[port].shape &&
          !overlaps(buffer, inputs)) {
        outputs[port] = buffer;
      }
    }
    if (may_loop_) {
      const auto options = make(api().ReleaseRunOptions, api().CreateRunOptions);
      const std::jthread watcher = watch(context, options.get());
      session_.run(inputs, outputs, options.get());
    } else {
      session_.run(inputs, outputs, nullptr);
    }

    std::vector<Value> results;
    results.reserve(outputs.size());
    for (const Tensor& output : outputs) {
      // The library does not keep an input alive for an output that is a view of it.
      const bool is_shared = overlaps(output, inputs) || overlaps(output, outputs);
      results.emplace_back(is_shared ? output.clone() : output);
    }
    return results;
  }

 private:
  static bool overlaps(const Tensor& tensor, const std::vector<Tensor>& others) {
    return std::ranges::any_of(others, [&](const Tensor& other) {
      return &other != &tensor && share_memory(tensor, other);
    });
  }

  Session session_;
  std::vector<PortUse> uses_;
  std::vector<Fact> outputs_;
  bool may_loop_;
};

}  // namespace

std::shared_ptr<const Program> compile_program(const Graph& graph, std::vector<PortUse> uses,
                                               const SessionSettings& settings) {
  return std::make_shared<OrtProgram>(graph, std::move(uses), settings);
}

}  // namespace stagewise::ort
