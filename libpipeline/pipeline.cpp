#include <stagewise/pipeline.hpp>

#include "graph/error.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/loaded_model.hpp"
#include "libpipeline/options.hpp"

namespace stagewise {
namespace {

StagePort describe(const Port& port) {
  return {port.subgraph.position(), port.index};
}

PlanInfo describe(const Plan& plan, const ParameterGroups& parameters) {
  double total = 0;
  for (const Subgraph& subgraph : plan.subgraphs) {
    total += subgraph.estimated_seconds;
  }
  PlanInfo info{.parameters = parameters};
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

struct detail::PipelineState {
  PipelineState(std::unique_ptr<Workload> compiled, const Options& wanted)
      : workload(std::move(compiled)),
        plan(describe(workload->deployment()->plan(), workload->parameters())),
        options(with_choices(wanted, plan)),
        executor(make_executor(options)) {}

  std::unique_ptr<Workload> workload;
  PlanInfo plan;
  Options options;
  std::unique_ptr<Executor> executor;
};

Pipeline load(const std::filesystem::path& model, const Options& options) {
  check_executor_options(options);
  const CutOptions cuts = cut_options(options.stages, options.cuts);
  const auto compile = [&] {
    return std::make_unique<LoadedModel>(read_model(model), make_cpu_backend(), cuts);
  };
  return {with_context([&] { return printable(model.string()) + ": "; }, compile), options};
}

Pipeline::Pipeline(std::unique_ptr<Workload> workload, const Options& options)
    : state_(std::make_shared<detail::PipelineState>(std::move(workload), options)) {}
Pipeline::Pipeline(Pipeline&& other) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&& other) noexcept = default;
Pipeline::~Pipeline() = default;

std::future<Tensors> Pipeline::submit(Tensors inputs) {
  return state_->executor->submit(state_->workload->make_request(std::move(inputs)));
}

Stream Pipeline::open_stream() {
  return Stream(state_);
}

Stream::Stream(std::weak_ptr<detail::PipelineState> pipeline)
    : pipeline_(std::move(pipeline)), state_(std::make_shared<StreamState>()) {}

std::future<Tensors> Stream::submit(Tensors inputs) {
  const std::shared_ptr<detail::PipelineState> pipeline = pipeline_.lock();
  if (!state_ || !pipeline) {
    fail("{}", state_ ? "the stream's pipeline is gone" : "the stream is closed");
  }
  Request request = pipeline->workload->make_request(std::move(inputs));
  request.stream = state_;
  return pipeline->executor->submit(std::move(request));
}

// Requests in flight keep the old state to themselves, so no message is needed.
void Stream::reset() {
  state_ = state_ ? std::make_shared<StreamState>() : nullptr;
}

void Pipeline::set_params(const std::string& group, const Tensors& weights) {
  if (!plan().parameters.contains(group)) {
    std::vector<std::string> groups;
    for (const auto& entry : plan().parameters) {
      groups.push_back(entry.first);
    }
    fail("there is no parameter group {}; the groups are {}", quote(group), quote_all(groups));
  }
  with_context([&] { return fmt::format("parameter group {}: ", quote(group)); },
               [&] { state_->workload->set_params(group, weights); });
}

Pipeline Pipeline::clone() const {
  return {state_->workload->clone(), options()};
}

const std::vector<TensorInfo>& Pipeline::inputs() const {
  return state_->workload->signature().inputs;
}

const std::vector<TensorInfo>& Pipeline::optional_inputs() const {
  return state_->workload->signature().optional_inputs;
}

const std::vector<TensorInfo>& Pipeline::outputs() const {
  return state_->workload->signature().outputs;
}

const Options& Pipeline::options() const {
  return state_->options;
}

const PlanInfo& Pipeline::plan() const {
  return state_->plan;
}

std::vector<StageLoad> Pipeline::stage_loads() const {
  const std::shared_ptr<const Deployment> deployment = state_->workload->deployment();
  std::vector<StageLoad> loads;
  for (const SubgraphIndex stage : deployment->plan().subgraphs.indices()) {
    const std::chrono::duration<double> busy = deployment->busy_time(stage);
    loads.push_back({deployment->runs(stage), busy.count()});
  }
  return loads;
}

}  // namespace stagewise
