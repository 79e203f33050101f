#include <stagewise/pipeline.hpp>

#include "graph/base/error.hpp"
#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"
#include "libpipeline/remote/workers.hpp"
#include "libpipeline/report/assemble.hpp"

namespace stagewise {
namespace {

const cluster::Cluster& workers_of(const PipelineState& state) {
  if (!state.workers) {
    fail(
        "the pipeline was loaded without workers, so its stages cannot move; list one when you "
        "load "
        "it, which with a local fallback need not answer");
  }
  return *state.workers;
}

/// The hosts that are listed now, and the history that accounts for the others in a recording.
ReportedHosts hosts_to_report(const cluster::Cluster& workers, const Topology& topology) {
  ReportedHosts hosts;
  for (const cluster::HostState& host : workers.hosts(&topology)) {
    hosts.present.push_back({describe_host(host), host.serial, host.joined_at});
  }
  hosts.history = workers.history();
  return hosts;
}

}  // namespace

Pipeline::Pipeline(std::shared_ptr<PipelineState> state) : state_(std::move(state)) {}

Pipeline::Pipeline(Pipeline&& other) noexcept = default;

Pipeline& Pipeline::operator=(Pipeline&& other) noexcept {
  if (state_ && this != &other) {
    state_->close();
  }
  state_ = std::move(other.state_);
  return *this;
}

// It closes while it is still whole, since its callbacks may be using it.
Pipeline::~Pipeline() {
  if (state_) {
    state_->close();
  }
}

std::future<Tensors> Pipeline::submit(Tensors inputs, const RequestOptions& options) {
  return state_->submit(std::move(inputs), options);
}

void Pipeline::submit(Tensors inputs, Callback callback, const RequestOptions& options) {
  if (!callback) {
    fail("the callback is empty");
  }
  auto call = [callback = std::move(callback)](Outcome outcome) {
    callback(to_result(std::move(outcome)));
  };
  state_->submit(std::move(inputs), options,
                 state_->entrance.calling(std::move(call), options.priority));
}

Tensors Pipeline::run(Tensors inputs, RequestOptions options) {
  options.order = Order::Completion;
  return state_->submit(std::move(inputs), options, true).get();
}

Stream Pipeline::open_stream() {
  return Stream(state_);
}

Queue Pipeline::open_queue(Order order) {
  return {state_, order};
}

Stepper Pipeline::open_stepper() {
  std::vector<TensorInfo> known = inputs();
  known.insert(known.end(), optional_inputs().begin(), optional_inputs().end());
  return {open_stream(), std::move(known)};
}

void Pipeline::drain() {
  state_->entrance.drain();
  state_->entrance.rethrow_from_callbacks();
}

void Pipeline::close() {
  state_->close();
  state_->entrance.rethrow_from_callbacks();
}

std::size_t Pipeline::in_flight() const {
  return state_->entrance.in_flight();
}

std::int64_t Pipeline::bytes_in_flight() const {
  return state_->entrance.budget()->used();
}

void Pipeline::set_params(const std::string& group, const Tensors& weights) {
  if (!plan().parameters.contains(group)) {
    fail("there is no parameter group {}; the groups are {}", quote(group),
         quote_keys(plan().parameters));
  }
  within("parameter group", group, [&] { state_->set_params(group, weights); });
}

Pipeline Pipeline::clone() const {
  return PipelineState::open(std::make_shared<PipelineState>(state_->given_now(), state_->title),
                             state_->current()->composition);
}

void Pipeline::save(const std::filesystem::path& yaml_file) const {
  const auto current = state_->current();
  Options saved = state_->given_now();
  if (current->composition.is_lone_model()) {  // Its module's entry has these.
    saved.backends.clear();
    saved.place.clear();
  }
  write_pipeline_file(yaml_file, {current->composition.outline(), saved});
}

const std::vector<TensorInfo>& Pipeline::inputs() const {
  return state_->signature.inputs;
}

const std::vector<TensorInfo>& Pipeline::optional_inputs() const {
  return state_->signature.optional_inputs;
}

const std::vector<TensorInfo>& Pipeline::outputs() const {
  return state_->signature.outputs;
}

const Options& Pipeline::options() const {
  return state_->options;
}

const PlanInfo& Pipeline::plan() const {
  return state_->plan;
}

Metrics Pipeline::metrics() const {
  return state_->metrics();
}

std::vector<StageLoad> Pipeline::stage_loads() const {
  state_->audit();
  std::vector<StageLoad> loads;
  for (const StageMetrics& stage : metrics().stages) {
    loads.push_back({stage.requests, stage.busy.sum_seconds, stage.waiting.sum_seconds});
  }
  return loads;
}

std::vector<HostInfo> Pipeline::hosts() const {
  if (!state_->workers) {
    return {};
  }
  return mapped(state_->workers->hosts(state_->current()->version->topology.get()), describe_host);
}

void Pipeline::add_worker(const std::string& address) {
  const cluster::Cluster& workers = workers_of(*state_);
  workers.add(address_of_worker(address, state_->given));
}

void Pipeline::remove_worker(const std::string& address) {
  workers_of(*state_).remove(cluster::Address::parse(address));
}

void Pipeline::start_profiling(ProfileDetail detail) {
  const auto current = state_->current();
  state_->profiler.start(*current->version, current->composition.compiled().programs, detail);
}

void Pipeline::stop_profiling() {
  state_->profiler.stop();
}

Report Pipeline::report() const {
  state_->audit();
  const auto current = state_->current();
  const Recording recording =
      state_->profiler.recording(*current->version, current->composition.compiled().programs);
  Options in_force = options();
  in_force.in_flight = state_->in_flight_limit;
  Report report = assemble_report(
      recording, in_force,
      state_->workers ? hosts_to_report(*state_->workers, *current->version->topology)
                      : ReportedHosts());
  report.title = state_->title;
  return report;
}

}  // namespace stagewise
