#include "libpipeline/api/pipeline_state.hpp"

#include <algorithm>

#include "actors/threads/control_groups.hpp"
#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/remote/workers.hpp"

namespace stagewise {
namespace {

/// The rest of a container's memory is for weights, workspaces and the caller.
std::int64_t default_bytes() {
  constexpr std::int64_t usual = std::int64_t{1} << 30;
  return std::clamp<std::int64_t>(read_group_limits().memory_bytes.value_or(4 * usual) / 4, 1,
                                  usual);
}

StagePort info_of(const Port& port) {
  return {port.subgraph.position(), port.index};
}

std::vector<SharedPort> shared_ports(const Topology& deployment) {
  std::vector<SharedPort> all;
  for (const SubgraphIndex stage : deployment.aliases().indices()) {
    std::size_t port = 0;
    for (const auto& [inputs, output] : deployment.aliases()[stage]) {
      if (!inputs.empty() || output) {
        all.push_back({{stage.position(), port}, {inputs.begin(), inputs.end()}, output});
      }
      ++port;
    }
  }
  return all;
}

PlanInfo info_of(const Topology& deployment, const ParameterGroups& parameters) {
  const Plan& plan = deployment.plan();
  double total = 0;
  for (const Subgraph& subgraph : plan.subgraphs) {
    total += subgraph.estimated_seconds;
  }
  PlanInfo info{.shared = shared_ports(deployment), .parameters = parameters};
  for (const Subgraph& subgraph : plan.subgraphs) {
    StageInfo stage{.backend = subgraph.backend,
                    .nodes = subgraph.nodes,
                    .inputs = subgraph.inputs,
                    .estimated_share = total > 0 ? subgraph.estimated_seconds / total : 0,
                    .reasons = subgraph.reasons};
    for (const OutputPort& output : subgraph.outputs) {
      stage.outputs.push_back(output.name);
    }
    info.stages.push_back(std::move(stage));
  }
  for (const auto& [name, ports] : plan.inputs) {
    std::vector<StagePort>& entries = info.inputs[name];
    for (const Port& port : ports) {
      entries.push_back(info_of(port));
    }
  }
  for (const auto& [name, port] : plan.outputs) {
    info.outputs[name] = info_of(port);
  }
  return info;
}

/// A function has no estimate.
bool is_short(const Subgraph& subgraph) {
  constexpr double short_seconds = 250e-6;
  return subgraph.scheduling.execution == Execution::Handler ||
         (subgraph.estimated_seconds > 0 && subgraph.estimated_seconds < short_seconds);
}

Options with_choices(Options options, const Plan& plan, const cluster::Cluster* workers) {
  options.stages = static_cast<int>(plan.subgraphs.size());
  options.threads = options.threads > 0 ? options.threads : ComputePool::available_cores();
  options.precision = options.precision.value_or(Precision::Float32);
  options.in_flight_bytes = options.in_flight_bytes > 0 ? options.in_flight_bytes : default_bytes();
  if (options.executor == ExecutorKind::Linear) {
    options.in_flight = 1;
  } else if (options.in_flight == 0) {
    std::size_t batch = 1;
    std::size_t extra = 0;
    for (const Subgraph& subgraph : plan.subgraphs) {
      const Scheduling& scheduling = subgraph.scheduling;
      batch = std::max(batch, scheduling.batch.size);
      extra += scheduling.execution == Execution::Blocking ? scheduling.concurrency : 0;
    }
    // Where no stage takes long, many requests must share the cost of waking a thread.
    extra += std::all_of(plan.subgraphs.begin(), plan.subgraphs.end(), is_short) ? 64 : 0;
    // A run for each core, and enough waiting that none is idle while results go round.
    const int threads = workers != nullptr ? threads_of(*workers) : options.threads;
    const std::size_t runs = threads + std::clamp(options.stages, threads, 3 * threads) + extra;
    options.in_flight =
        static_cast<int>(std::min<std::size_t>(runs * batch, std::numeric_limits<int>::max()));
  }
  return options;
}

/// Under the linear executor the callers' threads are the bound on requests.
Entrance make_entrance(const Options& options, cluster::Cluster* workers) {
  const bool is_linear = options.executor == ExecutorKind::Linear;
  const auto make_executor = [&](Executor::Services services) {
    return workers != nullptr ? workers->make_executor(std::move(services))
           : is_linear        ? make_linear_executor(std::move(services))
                              : make_dataflow_executor(std::move(services));
  };
  return {make_executor,
          ComputePool::shared(options.threads),
          {is_linear ? SIZE_MAX : options.in_flight, options.in_flight_bytes}};
}

/// A request that is stopped, or run again, is answered while something may still read its inputs.
void copy_unowned(Tensors& inputs) {
  for (auto& [name, tensor] : inputs) {
    if (tensor && !storage_of(tensor).owner) {  // Which a sequence never has.
      tensor = tensor.clone();
    }
  }
}

}  // namespace

Pipeline PipelineState::open(std::unique_ptr<Workload> workload, const Options& options,
                             std::shared_ptr<cluster::Cluster> workers, std::string title) {
  auto state = std::make_shared<PipelineState>(std::move(workload), options, std::move(workers));
  state->title = std::move(title);
  state->prepare(state->workload->deployment());
  return Pipeline(std::move(state));
}

std::shared_ptr<PipelineState> PipelineState::lock(const std::weak_ptr<PipelineState>& pipeline) {
  std::shared_ptr<PipelineState> state = pipeline.lock();
  if (!state) {
    throw Error("the pipeline is gone", ErrorKind::Closed);
  }
  return state;
}

bool PipelineState::remembers(const Pipeline& pipeline) {
  const auto deployment = pipeline.state_->workload->deployment();
  const Plan& whole = deployment->plan();
  return !whole.states.empty() ||
         std::any_of(whole.subgraphs.begin(), whole.subgraphs.end(),
                     [](const Subgraph& stage) { return stage.scheduling.in_order; });
}

PipelineState::PipelineState(std::unique_ptr<Workload> compiled, const Options& wanted,
                             std::shared_ptr<cluster::Cluster> workers)
    : workload(std::move(compiled)),
      workers(std::move(workers)),
      plan(info_of(*workload->deployment(), workload->parameters())),
      given(wanted),
      options(with_choices(wanted, workload->deployment()->plan(), workers.get())),
      entrance(make_entrance(options, workers.get())) {
  // So that a lack of threads for a module's own cores is an error here, and not in an actor.
  for (const Subgraph& subgraph : workload->deployment()->plan().subgraphs) {
    if (!workers && !subgraph.scheduling.cores.empty()) {
      ComputePool::of(subgraph.scheduling, nullptr);
    }
  }
}

void PipelineState::prepare(const std::shared_ptr<const Topology>& deployment) const {
  if (workers) {
    workers->prepare(deployment);
  }
}

void PipelineState::audit() const {
  if (workers) {
    workers->audit();
  }
}

std::vector<HostInfo> PipelineState::hosts() const {
  return workers ? describe_hosts(*workers, workload->deployment()->plan())
                 : std::vector<HostInfo>();
}

void PipelineState::submit(Tensors inputs, const RequestOptions& asked, Receiver receiver) {
  const Stream* const stream = asked.stream;
  if (stream != nullptr && !stream->lane_) {
    throw Error("the stream is closed", ErrorKind::Closed);
  }
  if (stream != nullptr && stream->pipeline_.lock().get() != this) {
    fail("the stream belongs to another pipeline");
  }
  const bool may_outlast = workers || asked.deadline || asked.stop.stop_possible();
  Submission request = workload->make_request(std::move(inputs), asked);
  if (auto* const taken = std::get_if<Tensors>(&request.inputs);
      taken != nullptr && (may_outlast || asked.when_full == WhenFull::DropOldest)) {
    copy_unowned(*taken);
  }
  request.job->binding.is_direct = !may_outlast;
  if (stream != nullptr) {
    request.job->lane = stream->lane_->lane;
    request.job->stream = stream->lane_->stream;
    request.stream = stream->lane_->state;
  }
  request.when_full = asked.when_full;
  request.order = asked.order;
  request.receiver = std::move(receiver);
  profiler.attach(request);
  entrance.submit(std::move(request), asked.deadline, asked.stop);
}

std::future<Tensors> PipelineState::submit(Tensors inputs, const RequestOptions& asked) {
  const auto promise = std::make_shared<std::promise<Tensors>>();
  std::future<Tensors> future = promise->get_future();
  submit(std::move(inputs), asked, [promise](Outcome outcome) {
    Result result = to_result(std::move(outcome));
    result.error ? promise->set_exception(std::make_exception_ptr(*result.error))
                 : promise->set_value(std::move(result.outputs));
  });
  return future;
}

std::shared_ptr<QueueState> PipelineState::open_queue(Order order) {
  auto queue = std::make_shared<QueueState>(entrance.budget(), order);
  const std::lock_guard lock(mutex_);
  std::erase_if(queues_, [](const auto& other) { return other.expired(); });
  queues_.push_back(queue);
  if (is_closed_) {
    queue->close();
  }
  return queue;
}

void PipelineState::close() {
  entrance.close();
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (const auto& weak : queues_) {
    if (const auto queue = weak.lock()) {
      queue->close();
    }
  }
}

}  // namespace stagewise
