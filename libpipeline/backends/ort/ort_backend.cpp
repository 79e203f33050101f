// The plug-in that hands subgraphs to ONNX Runtime.

#include <algorithm>
#include <mutex>

#include "graph/onnx/writer.hpp"
#include "graph/ops/registry.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/backends/ort/program.hpp"
#include "libpipeline/backends/plugin.hpp"
#include "libpipeline/backends/whole_graph.hpp"

namespace stagewise::ort {
namespace {

/// A constant of more bytes is a weight, whose values decide nothing.
constexpr std::size_t most_telling_bytes = 1024;

/// A model of the operation alone, without names or weights, so that like operations have the same.
Graph probe_of(const Graph& graph, const Operation& operation) {
  Graph probe = graph_of_one(graph, operation);
  probe.operations[OperationIndex(0)].name.clear();
  for (const OperandIndex operand : probe.names.indices()) {
    std::string& name = probe.names[operand];
    name = name.empty() ? "" : fmt::format("operand {}", operand.position());
    if (Tensor& value = probe.facts[operand].value; value.bytes().size() > most_telling_bytes) {
      value = {};
      probe.inputs.push_back(operand);
    }
  }
  for (const OperandIndex output : probe.outputs) {
    probe.facts[output].shape.reset();
  }
  return probe;
}

/// Equal for probes that differ only in the weights within their bodies.
std::string key_of(const Graph& probe) {
  return encode_model(probe, {.append_weights = [](std::span<const std::byte>) {}});
}

/// A value that we cannot hold may still pass between the library's own nodes.
Fact fact_or_nothing(const Session& session, std::size_t port) {
  try {
    return session.output(port);
  } catch (const Error&) {
    return {};
  }
}

class OrtBackend : public Backend {
 public:
  explicit OrtBackend(const BackendName& name) : name_(name.whole), settings_(name.settings) {
    api();
  }

  std::string name() const override { return name_; }

  std::string start() const override {
    settings_.options(false);
    return fmt::format("ONNX Runtime {} on {}", version(),
                       settings_.provider().empty() ? "the CPU" : settings_.provider());
  }

  Traits traits() const override {
    return {.crossing_seconds = stage_seconds, .judges_bodies = true};
  }

  std::optional<std::string> decline(const Graph& graph,
                                     const Operation& operation) const override {
    const std::string problem = verdict_on(graph, operation).problem;
    return problem.empty() ? std::nullopt
                           : std::optional(fmt::format(
                                 "{} ({})", describe_missing_operator(operation), problem));
  }

  std::vector<Fact> infer(const Graph& graph, const Operation& operation) const override {
    const Verdict verdict = verdict_on(graph, operation);
    std::vector<Fact> facts;
    auto next = verdict.outputs.begin();
    for (std::size_t output = 0; next != verdict.outputs.end(); ++output) {
      facts.push_back(graph.names[operation.outputs[output]].empty() ? Fact() : *next++);
    }
    return facts;
  }

  /// It fuses and costs about what the cpu backend does.
  std::vector<FusionGroup> fusion_groups(const Graph& graph, const Facts& typical) const override {
    return make_cpu_backend()->fusion_groups(graph, typical);
  }

  std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& outputs,
                                         const Tuning& tuning) const override {
    const Owned<OrtSessionOptions> options = settings_.options(true, tuning.precision);
    return as_one_node(graph, "onnxruntime", compile_program(graph, outputs, *options));
  }

 private:
  struct Verdict {
    /// Empty if the library can run it.
    std::string problem;
    std::vector<Fact> outputs;
  };

  /// The library has no way to ask but to make a session. Its CPU kernels stand behind any
  /// provider.
  Verdict verdict_on(const Graph& graph, const Operation& operation) const {
    const auto lacks_type = [&](OperandIndex input) {
      return graph.facts[input].type == ElementType::Undefined;
    };
    if (has_containers(graph, operation)) {
      return {"sequences and optionals are not passed to it"};
    }
    if (std::ranges::any_of(operation.reads(), lacks_type)) {
      return {"the type of an input is not known"};
    }
    const Graph probe = probe_of(graph, operation);
    const std::lock_guard lock(mutex_);
    const auto [entry, is_new] = verdicts_.try_emplace(key_of(probe));
    try {
      if (is_new) {
        const Session session(probe, *SessionSettings({}).options(false));
        for (std::size_t port = 0; port < probe.outputs.size(); ++port) {
          entry->second.outputs.push_back(fact_or_nothing(session, port));
        }
      }
    } catch (const Error& error) {
      entry->second = {error.what()};
    }
    return entry->second;
  }

  std::string name_;
  SessionSettings settings_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Verdict> verdicts_;
};

std::shared_ptr<const Backend> make_backend(const BackendName& name) {
  return std::make_shared<OrtBackend>(name);
}

}  // namespace
}  // namespace stagewise::ort

const stagewise::Plugin* stagewise_plugin() {
  static constexpr stagewise::Plugin plugin{STAGEWISE_VERSION, stagewise::ort::make_backend};
  return &plugin;
}
