// `stagewise plan`

#include <algorithm>

#include "libpipeline/api/load.hpp"
#include "libpipeline/cli/plan_text.hpp"
#include "libpipeline/cli/results/places.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/io/scalars.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"
#include "libpipeline/planning/planning.hpp"
#include "libpipeline/remote/machine.hpp"

namespace stagewise::cli {
namespace {

/// The workers that are up, as they were measured.
std::optional<Cluster> cluster_of(const std::vector<HostInfo>& hosts, const Host& usual,
                                  const Backends& backends) {
  Cluster cluster;
  const double own_gflops = hosts.empty() ? 0 : measure_gflops();
  for (const HostInfo& worker : hosts) {
    if (worker.is_up && worker.gflops > 0) {
      Host& host = cluster.hosts.emplace_back(usual);
      host.threads = worker.threads;
      // Its device is taken to be as fast as this machine's.
      std::ranges::transform(backends, host.speeds.begin(), [&](const auto& backend) {
        const double speed = backend->traits().device_runs > 0 ? 1 : worker.gflops / own_gflops;
        return std::ranges::count(worker.backends, backend->name()) > 0 ? speed : 0;
      });
      host.memory = std::min(host.memory, static_cast<double>(worker.memory_bytes));
      host.bandwidth =
          worker.link_bytes_per_second > 0 ? worker.link_bytes_per_second : host.bandwidth;
      cluster.names.push_back(worker.name);
    }
  }
  return cluster.hosts.empty() ? std::nullopt : std::optional(cluster);
}

Target target_of(const Command& command, const Backends& backends, const Pipeline& pipeline) {
  Target target{.machine = usual_host(pipeline.options().threads, backends.size()),
                .goal = command.wants_latency ? Goal::Latency : Goal::Throughput};
  if (command.memory > 0) {
    target.machine.memory = static_cast<double>(command.memory);
  }
  if (command.hosts.empty()) {
    target.cluster = cluster_of(pipeline.hosts(), target.machine, backends);
    return target;
  }
  const auto names = mapped(backends, &Backend::name);
  const bool is_count = command.hosts.find_first_not_of("0123456789") == std::string::npos;
  target.cluster = is_count ? equal_hosts(io::parse_integer(command.hosts), target.machine)
                            : read_hosts(command.hosts, target.machine, names);
  return target;
}

/// Plans one model.
class Planner {
 public:
  explicit Planner(const Command& command)
      : command_(command),
        cutting_(cutting_of(command.model, command.options)),
        backends_(
            backends_for(cutting_.cuts, !command.options.workers.empty() && !command.measures)),
        jobs_(list_jobs(command.inputs)),
        pipeline_(open()),
        reader_(make_reader(*pipeline_, command)),
        originals_(command, jobs_, reader_) {}

  void run() {
    if (!command_.output.empty()) {
      originals_.prepare_for(command_.output);
    }
    make_folder(command_.export_folder);
    const std::optional<SavedPlan> saved = decide();
    if (!command_.output.empty()) {
      write_plan(command_.output, *saved);
    }
    const SavedPlan* const followed = saved ? &*saved : nullptr;
    command_.json ? print_plan_as_json(*pipeline_, followed) : print_plan(*pipeline_, followed);
    pipeline_.reset();
    if (!command_.export_folder.empty()) {
      write_stages();
    }
  }

 private:
  Pipeline open() const {
    return load_model(command_.model, backends_, command_.options, cutting_);
  }

  std::optional<SavedPlan> decide() {
    if (command_.measures) {
      return measure_and_choose();
    }
    if (!command_.options.plan.empty()) {
      SavedPlan read = read_plan(command_.options.plan, command_.model);
      if (read.inputs == cutting_.inputs && read.outputs == cutting_.outputs) {
        return read;
      }
    }
    return command_.output.empty()
               ? std::nullopt
               : std::optional(estimated_plan(command_.model, cutting_, backends_));
  }

  SavedPlan measure_and_choose() {
    const Options options = pipeline_->options();
    const Target target = target_of(command_, backends_, *pipeline_);
    const std::vector<Tensors> requests = sample_requests(*pipeline_, command_, jobs_, reader_);
    pipeline_.reset();  // So that the weights are in memory only once.
    const Measurements measured =
        measure(command_.model, cutting_, backends_, options, requests, command_.seconds);
    SavedPlan chosen = measured_plan(command_.model, cutting_, backends_, measured, target);
    cutting_ = chosen.cutting();
    pipeline_ = open();
    return chosen;
  }

  void write_stages() const {
    ExportOptions options;
    options.check = [this](const std::filesystem::path& file) { originals_.prepare_for(file); };
    options.observe = [this] {
      Pipeline pipeline = open();
      pipeline.start_profiling();
      // Random inputs may fail, or never end a loop. The ranks that were seen until then count.
      const RequestOptions bounded{.deadline =
                                       std::chrono::steady_clock::now() + std::chrono::seconds(20)};
      pipeline.submit(sample_requests(pipeline, command_, jobs_, reader_)[0], bounded).wait();
      return pipeline.report();
    };
    const std::vector<std::string> unranked =
        export_stages(command_.model, cutting_, backends_, command_.export_folder, options);
    if (!unranked.empty()) {
      fmt::print(stderr,
                 "the rank of {} is not known, which ONNX's checker will object to; give an INPUT "
                 "that the model can run\n",
                 quote_all(unranked));
    }
  }

  const Command& command_;
  Cutting cutting_;
  Backends backends_;
  std::vector<Job> jobs_;
  std::optional<Pipeline> pipeline_;
  io::InputReader reader_;
  Originals originals_;
};

}  // namespace

int plan(const Command& command) {
  if (!command.inputs.empty() && !command.measures && command.export_folder.empty()) {
    fail("`plan` takes inputs only with --measure or --export");
  }
  if (!is_pipeline_file(command.model)) {
    Planner(command).run();
    return 0;
  }
  if (command.measures || !command.output.empty() || !command.export_folder.empty()) {
    fail(
        "--measure, -o and --export are for one model. Plan each of a pipeline's models, and name "
        "the file in that module's \"plan\"");
  }
  const Pipeline pipeline = load(command.model, command.options);
  command.json ? print_plan_as_json(pipeline, nullptr) : print_plan(pipeline, nullptr);
  return 0;
}

}  // namespace stagewise::cli
