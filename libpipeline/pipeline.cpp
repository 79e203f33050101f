#include <stagewise/pipeline.hpp>

#include "graph/error.hpp"
#include "graph/limits.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/loaded_model.hpp"

namespace stagewise {
namespace {

void check_range(std::string_view option, int value, int most) {
  if (value < 0 || value > most) {
    fail("{} is {}, but must be from 1 to {}, or 0 for the default", option, value, most);
  }
}

StagePort describe(const Port& port) {
  return {port.subgraph.position(), port.index};
}

PlanInfo describe(const Plan& plan) {
  double total = 0;
  for (const Subgraph& subgraph : plan.subgraphs) {
    total += subgraph.estimated_seconds;
  }
  PlanInfo info;
  for (const Subgraph& subgraph : plan.subgraphs) {
    StageInfo stage{.backend = subgraph.backend,
                    .nodes = subgraph.nodes,
                    .inputs = subgraph.inputs,
                    .estimated_share = total > 0 ? subgraph.estimated_seconds / total : 0};
    for (const OutputPort& output : subgraph.outputs) {
      stage.outputs.push_back(output.name);
    }
    info.stages.push_back(std::move(stage));
  }
  for (const auto& [name, ports] : plan.inputs) {
    std::vector<StagePort>& entries = info.inputs[name];
    for (const Port& port : ports) {
      entries.push_back(describe(port));
    }
  }
  for (const auto& [name, port] : plan.outputs) {
    info.outputs[name] = describe(port);
  }
  return info;
}

Options with_choices(Options options, const PlanInfo& plan) {
  options.stages = static_cast<int>(plan.stages.size());
  options.threads = options.threads > 0 ? options.threads : ComputePool::available_cores();
  if (options.executor == ExecutorKind::Linear) {
    options.in_flight = 1;
  } else if (options.in_flight == 0) {
    // One for each core, and enough waiting that none is idle while results go round.
    options.in_flight = options.threads + std::max(options.threads, options.stages);
  }
  return options;
}

std::unique_ptr<Executor> make_executor(const Options& options) {
  std::shared_ptr<ComputePool> pool = ComputePool::shared(options.threads);
  return options.executor == ExecutorKind::Linear
             ? make_linear_executor(std::move(pool))
             : make_dataflow_executor(std::move(pool), options.in_flight);
}

}  // namespace

struct Pipeline::State {
  State(const std::filesystem::path& path, const Options& wanted)
      : model(read_model(path), make_cpu_backend(),
              {static_cast<std::size_t>(wanted.stages), wanted.cuts}),
        plan(describe(model.deployment().plan())),
        options(with_choices(wanted, plan)),
        executor(make_executor(options)) {}

  LoadedModel model;
  PlanInfo plan;
  Options options;
  std::unique_ptr<Executor> executor;
};

Pipeline load(const std::filesystem::path& model, const Options& options) {
  check_range("stages", options.stages, limits::stages);
  check_range("threads", options.threads, limits::threads);
  check_range("in_flight", options.in_flight, std::numeric_limits<int>::max());
  return with_context([&] { return printable(model.string()) + ": "; },
                      [&] { return Pipeline(std::make_unique<Pipeline::State>(model, options)); });
}

Pipeline::Pipeline(std::unique_ptr<State> state) : state_(std::move(state)) {}
Pipeline::Pipeline(Pipeline&& other) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&& other) noexcept = default;
Pipeline::~Pipeline() = default;

std::future<Tensors> Pipeline::submit(Tensors inputs) {
  return state_->executor->submit(state_->model.make_request(std::move(inputs)));
}

const std::vector<TensorInfo>& Pipeline::inputs() const {
  return state_->model.signature().inputs;
}

const std::vector<TensorInfo>& Pipeline::optional_inputs() const {
  return state_->model.signature().optional_inputs;
}

const std::vector<TensorInfo>& Pipeline::outputs() const {
  return state_->model.signature().outputs;
}

const Options& Pipeline::options() const {
  return state_->options;
}

const PlanInfo& Pipeline::plan() const {
  return state_->plan;
}

std::vector<StageLoad> Pipeline::stage_loads() const {
  const Deployment& deployment = state_->model.deployment();
  std::vector<StageLoad> loads;
  for (const SubgraphIndex stage : deployment.plan().subgraphs.indices()) {
    const std::chrono::duration<double> busy = deployment.busy_time(stage);
    loads.push_back({deployment.runs(stage), busy.count()});
  }
  return loads;
}

}  // namespace stagewise
