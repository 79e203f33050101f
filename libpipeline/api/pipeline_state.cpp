#include "libpipeline/api/pipeline_state.hpp"

#include <algorithm>

#include "actors/runtime/executors.hpp"
#include "actors/threads/control_groups.hpp"
#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/api/plan_info.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/remote/workers.hpp"

namespace stagewise {
namespace {

/// The rest of a container's memory is for weights, workspaces and the caller.
std::int64_t default_bytes() {
  constexpr std::int64_t usual = std::int64_t{1} << 30;
  return std::clamp<std::int64_t>(read_group_limits().memory_bytes.value_or(4 * usual) / 4, 1,
                                  usual);
}

/// A function has no estimate.
bool is_short(const Subgraph& subgraph) {
  constexpr double short_seconds = 250e-6;
  return subgraph.scheduling.execution == Execution::Handler ||
         (subgraph.estimated_seconds > 0 && subgraph.estimated_seconds < short_seconds);
}

int default_in_flight(const Plan& plan, int threads) {
  std::size_t batch = 1;
  std::size_t extra = 0;
  for (const Subgraph& subgraph : plan.subgraphs) {
    const Scheduling& scheduling = subgraph.scheduling;
    batch = std::max(batch, scheduling.batch.size);
    extra += scheduling.execution == Execution::Blocking ? scheduling.concurrency : 0;
  }
  // Where no stage takes long, many requests must share the cost of waking a thread.
  extra += std::ranges::all_of(plan.subgraphs, is_short) ? 64 : 0;
  // A run for each core, and enough waiting that none is idle while results go round.
  const int stages = static_cast<int>(plan.subgraphs.size());
  const std::size_t runs = threads + std::clamp(stages, threads, 3 * threads) + extra;
  return static_cast<int>(std::min<std::size_t>(runs * batch, std::numeric_limits<int>::max()));
}

Options with_choices(Options options, const Plan& plan, const cluster::Cluster* workers) {
  options.stages = static_cast<int>(plan.subgraphs.size());
  options.threads = threads_in(options);
  options.precision = options.precision.value_or(Precision::Float32);
  if (options.executor == ExecutorKind::Linear) {
    options.in_flight = 1;
  } else if (options.in_flight == 0) {
    options.in_flight = default_in_flight(
        plan, workers != nullptr ? threads_of(workers->hosts()) : options.threads);
  }
  return options;
}

/// What the worker in that state has done, by stage.
std::map<std::size_t, StageMetrics> metrics_of(const cluster::HostState& worker,
                                               const Topology& topology) {
  std::map<std::size_t, StageMetrics> stages;
  for (const SubgraphIndex stage : topology.meters.indices()) {
    if (const auto own = topology.meters[stage].read_remote(worker.index.position())) {
      stages[stage.position()] = *own;
    }
  }
  return stages;
}

std::shared_ptr<Budget> make_budget(const Options& options) {
  const std::int64_t asked = options.in_flight_bytes;
  auto budget = std::make_shared<Budget>(asked > 0 ? asked : default_bytes(), options.budget);
  if (asked > 0 && asked != budget->limit()) {
    fail("in_flight_bytes is {}, but the pipelines that share the budget {} have {}", asked,
         quote(options.budget), budget->limit());
  }
  return budget;
}

Entrance make_entrance(const Options& options, cluster::Cluster* workers) {
  const bool is_linear = options.executor == ExecutorKind::Linear;
  const auto make_executor = [&](Executor::Services services) {
    return workers != nullptr ? workers->make_executor(std::move(services))
           : is_linear        ? make_linear_executor(std::move(services))
                              : make_dataflow_executor(std::move(services));
  };
  return {make_executor, ComputePool::shared(threads_in(options)), make_budget(options)};
}

void check_outputs(const Signature& signature, const RequestOptions& asked) {
  const auto output_called = [&](const std::string& name) {
    const TensorInfo* const output = find_named(signature.outputs, name);
    if (output == nullptr) {
      fail("unknown output {}; the outputs are {}", quote(name), quote_names(signature.outputs));
    }
    return output;
  };
  std::ranges::for_each(asked.outputs, output_called);
  for (const auto& [name, buffer] : asked.into) {
    const TensorInfo& output = *output_called(name);
    if (output.is_sequence) {
      fail("output {} is a sequence, which cannot have a buffer", quote(name));
    }
    if (!asked.outputs.empty() && std::ranges::count(asked.outputs, name) == 0) {
      fail("output {} has a buffer, but is not among those asked for", quote(name));
    }
    require_fit(buffer, output, "the buffer for output");
  }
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

Pipeline PipelineState::open(std::shared_ptr<PipelineState> state, Composition composition) {
  const Plan& whole = composition.compiled().plan;
  state->options = with_choices(state->given, whole, state->workers.get());
  state->options.in_flight_bytes = state->entrance.budget()->limit();
  // Under the linear executor the callers' threads are the bound on requests.
  if (state->options.executor != ExecutorKind::Linear) {
    state->entrance.set_limit(state->options.in_flight);
  }
  const std::shared_ptr<const Topology> topology = state->topology_of(whole);
  state->in_flight_limit = state->options.in_flight;
  if (state->workers && state->given.in_flight == 0) {
    // The coordinator, which calls this, ends before the rest of the entrance does.
    state->workers->watch([own = state.get(), topology](const cluster::HostStates& hosts) {
      own->in_flight_limit = default_in_flight(topology->plan, threads_of(hosts));
      own->entrance.set_limit(own->in_flight_limit);
    });
  }
  state->signature = composition.signature();
  state->plan = info_of(*topology, composition.parameters());
  state->install(std::move(composition), topology);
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
  const Topology& topology = *pipeline.state_->current()->version->topology;
  return !topology.plan.states.empty() || topology.has_ordered_stage;
}

PipelineState::PipelineState(const Options& wanted, std::string name)
    : workers(open_cluster(wanted, name)),
      given(wanted),
      title(std::move(name)),
      entrance(make_entrance(wanted, workers.get())) {}

std::shared_ptr<const Topology> PipelineState::topology_of(const Plan& whole) const {
  return std::make_shared<const Topology>(whole, options.in_flight);
}

void PipelineState::install(Composition composition, std::shared_ptr<const Topology> topology) {
  const auto version =
      entrance.executor().install(std::move(topology), composition.compiled().programs);
  if (workers) {
    workers->await(*version);
  }
  auto installed = std::make_shared<const Installed>(Installed{std::move(composition), version});
  const std::lock_guard lock(mutex_);
  current_.swap(installed);  // The old weights are freed outside the lock.
}

std::shared_ptr<const PipelineState::Installed> PipelineState::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

void PipelineState::set_params(const std::string& group, const Tensors& weights) {
  const std::lock_guard lock(installing_);
  const std::shared_ptr<const Installed> before = current();
  install(before->composition.with_params(group, weights), before->version->topology);
}

void PipelineState::audit() const {
  if (workers) {
    workers->audit();
  }
}

Metrics PipelineState::metrics() const {
  Metrics all = entrance.metrics();
  all.replays = workers ? workers->replays() : 0;
  const std::shared_ptr<const Topology> topology = current()->version->topology;
  for (const SubgraphIndex stage : topology->meters.indices()) {
    StageMetrics& own = all.stages.emplace_back(topology->meters[stage].read());
    const std::uint64_t room =
        own.busy.count() * topology->plan.subgraphs[stage].scheduling.batch.size;
    own.batch_fill = room > 0 ? static_cast<double>(own.requests) / static_cast<double>(room) : 0;
  }
  return all;
}

std::map<std::size_t, StageMetrics> PipelineState::metrics_at(const std::string& worker) const {
  for (const cluster::HostState& host : workers ? workers->hosts() : cluster::HostStates()) {
    if (host.profile.name == worker) {
      return metrics_of(host, *current()->version->topology);
    }
  }
  return {};
}

Options PipelineState::given_now() const {
  Options now = given;
  if (workers) {
    // The user's own spelling stays while the list is the same.
    if (const auto entries = workers->entries(); entries != addresses_in(given)) {
      now.workers = mapped(entries, &cluster::Address::text);
    }
  }
  return now;
}

std::shared_ptr<const Version> PipelineState::version_for(Tensors& inputs) {
  const std::shared_ptr<const Installed> installed = current();
  if (!installed->composition.completes_overrides(inputs)) {
    return installed->version;
  }
  const std::lock_guard lock(installing_);
  if (!overriding_) {
    const CompiledPlan& second = installed->composition.overridable();
    overriding_ = entrance.executor().install(topology_of(second.plan), second.programs);
  }
  return overriding_;
}

bool PipelineState::has_shortcut() const {
  return entrance.executor().shortcut_for({.version = current()->version}) != nullptr;
}

void PipelineState::check(Tensors& inputs, const RequestOptions& asked) const {
  for (const TensorInfo& input : signature.inputs) {
    if (input.is_optional && !inputs[input.name]) {
      inputs[input.name] = absent_optional(input.type);
    }
  }
  signature.check(inputs);
  check_outputs(signature, asked);
}

Submission PipelineState::make_request(Tensors inputs, const RequestOptions& asked) {
  const auto request = std::make_shared<Request>();
  try {
    check(inputs, asked);
    request->binding.buffers = asked.into;
    request->binding.require_apart_from(inputs);
    request->version = version_for(inputs);
    if (!asked.outputs.empty()) {
      request->selection = select(request->topology().plan, asked.outputs, asked.stream != nullptr);
    }
    return {request, std::move(inputs)};
  } catch (...) {
    return {request, current_failure()};
  }
}

void PipelineState::submit(Tensors inputs, const RequestOptions& asked, Receiver receiver,
                           const CallerHints& hints) {
  const Stream* const stream = asked.stream;
  if (stream != nullptr && !stream->lane_) {
    throw Error("the stream is closed", ErrorKind::Closed);
  }
  if (stream != nullptr && stream->pipeline_.lock().get() != this) {
    fail("the stream belongs to another pipeline");
  }
  const bool may_outlast = workers || asked.deadline || asked.stop.stop_possible();
  Submission submission = make_request(std::move(inputs), asked);
  if (auto* const taken = std::get_if<Tensors>(&submission.inputs);
      taken != nullptr && (may_outlast || asked.when_full == WhenFull::DropOldest)) {
    copy_unowned(*taken);
  }
  Request& request = *submission.request;
  request.binding.is_direct = !may_outlast;
  request.label = hints.label;
  if (stream != nullptr) {
    request.lane = stream->lane_->lane;
    request.stream = stream->lane_->stream;
    request.state = stream->lane_->state;
  }
  submission.when_full = asked.when_full;
  submission.order = asked.order;
  submission.priority = asked.priority;
  // A wrong request has no version, but must keep its place too.
  const Topology& topology = request.version ? request.topology() : *current()->version->topology;
  submission.keeps_lane_order =
      topology.has_ordered_stage || (stream != nullptr && !topology.plan.states.empty());
  submission.is_blocking = hints.will_wait && !may_outlast;
  submission.is_brief = hints.is_brief;
  submission.receiver = std::move(receiver);
  profiler.attach(submission);
  entrance.submit(std::move(submission), asked.deadline, asked.stop);
}

std::future<Tensors> PipelineState::submit(Tensors inputs, const RequestOptions& asked,
                                           bool will_wait) {
  const auto promise = std::make_shared<std::promise<Tensors>>();
  std::future<Tensors> future = promise->get_future();
  const auto settle = [promise](Outcome outcome) {
    Result result = to_result(std::move(outcome));
    result.error ? promise->set_exception(std::make_exception_ptr(*result.error))
                 : promise->set_value(std::move(result.outputs));
  };
  submit(std::move(inputs), asked, settle, {will_wait});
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
