#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>

#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/python/native/handle.hpp"
#include "libpipeline/python/native/options.hpp"

namespace stagewise::python {
namespace {

using Path = std::filesystem::path;

/// A member of `Pipeline` as one of `Handle`, which runs without the lock and returns a copy.
template <typename... Arguments, typename Member>
auto forward(Member member) {
  return [member](const Handle& handle, const Arguments&... arguments) {
    const std::shared_ptr<Pipeline> pipeline = handle.pipeline();
    const Unlocked unlocked;
    return std::invoke(member, *pipeline, arguments...);
  };
}

/// Likewise for one that gives nothing, and whose wait answers Ctrl-C.
template <typename... Arguments>
auto interruptible(void (Pipeline::*member)(const Arguments&...)) {
  return [member](const Handle& handle, const Arguments&... arguments) {
    handle.call_interruptibly([=](Pipeline& pipeline) { (pipeline.*member)(arguments...); });
  };
}

Pipeline open(const Path& file, const Options& options) {
  return load(file, options);
}
Pipeline open(const Module& module, const Options& options) {
  return load(module, options);
}
Pipeline open(const Builder& builder, const Options& options) {
  return builder.build(options);
}

/// The source is a copy, which no other Python thread can change meanwhile.
template <typename Source>
// NOLINTNEXTLINE(performance-unnecessary-value-param)
Handle open_handle(Source source, const nb::dict& given) {
  const Options options = pipeline_options(given);
  const Unlocked unlocked;
  return Handle(open(source, options));
}

/// The weights that are not those of the models' files, by group.
std::map<std::string, Tensors> replaced_weights(Pipeline& pipeline) {
  std::map<std::string, Tensors> groups;
  const Blueprint outline = detail::PipelineState::of(pipeline).current()->composition.outline();
  for (const Blueprint::Values& values : outline.values) {
    groups[values.group] = values.weights;
  }
  return groups;
}

void bind_descriptions(nb::module_& module) {
  nb::class_<StageInfo>(module, "StageInfo")
      .def_ro("backend", &StageInfo::backend)
      .def_ro("nodes", &StageInfo::nodes)
      .def_ro("inputs", &StageInfo::inputs)
      .def_ro("outputs", &StageInfo::outputs)
      .def_ro("estimated_share", &StageInfo::estimated_share)
      .def_ro("reasons", &StageInfo::reasons);
  nb::class_<StagePort>(module, "StagePort").def_ro("stage", &StagePort::stage);
  nb::class_<ParameterGroup>(module, "ParameterGroup").def_ro("weights", &ParameterGroup::weights);
  nb::class_<PlanInfo>(module, "PlanInfo")
      .def_ro("stages", &PlanInfo::stages)
      .def_ro("inputs", &PlanInfo::inputs)
      .def_ro("outputs", &PlanInfo::outputs)
      .def_ro("parameters", &PlanInfo::parameters);
  nb::class_<HostInfo>(module, "HostInfo")
      .def_ro("name", &HostInfo::name)
      .def_ro("is_up", &HostInfo::is_up)
      .def_ro("problem", &HostInfo::problem)
      .def_ro("stages", &HostInfo::stages)
      .def_ro("threads", &HostInfo::threads)
      .def_ro("gflops", &HostInfo::gflops)
      .def_ro("memory_bytes", &HostInfo::memory_bytes)
      .def_ro("link_bytes_per_second", &HostInfo::link_bytes_per_second)
      .def_ro("weight_bytes_sent", &HostInfo::weight_bytes_sent)
      .def_ro("backends", &HostInfo::backends);
  nb::class_<StageLoad>(module, "StageLoad")
      .def_ro("requests", &StageLoad::requests)
      .def_ro("busy_seconds", &StageLoad::busy_seconds)
      .def_ro("waiting_seconds", &StageLoad::waiting_seconds);
  nb::class_<Report>(module, "Report")
      .def("save", &Report::save, WithoutLock())
      .def("summary", &Report::summary);
}

void bind_metrics(nb::module_& module) {
  nb::class_<Histogram>(module, "Histogram", "How often each length of time has occurred.")
      .def_static("upper_bound", &Histogram::upper_bound)
      .def("quantile", &Histogram::quantile)
      .def_prop_ro("count", &Histogram::count)
      .def_ro("buckets", &Histogram::buckets)
      .def_ro("sum_seconds", &Histogram::sum_seconds);
  nb::class_<StageMetrics>(module, "StageMetrics",
                           "What one stage has counted, where each item of a fan-out is a request.")
      .def_ro("requests", &StageMetrics::requests)
      .def_ro("failures", &StageMetrics::failures)
      .def_ro("queue_depth", &StageMetrics::queue_depth)
      .def_ro("batch_fill", &StageMetrics::batch_fill)
      .def_ro("waiting", &StageMetrics::waiting)
      .def_ro("busy", &StageMetrics::busy);
  const auto errors = [](const Metrics& metrics) {
    const nb::object kinds = nb::module_::import_("stagewise._errors").attr("KINDS");
    nb::dict counts;
    for (const auto& [kind, count] : metrics.errors) {
      counts[kinds[static_cast<int>(kind)]] = count;
    }
    return counts;
  };
  nb::class_<Metrics>(module, "Metrics", "What a pipeline has counted since it was loaded.")
      .def_ro("succeeded", &Metrics::succeeded)
      .def_prop_ro("errors", errors)
      .def_ro("replays", &Metrics::replays)
      .def_ro("in_flight", &Metrics::in_flight)
      .def_ro("queue_depth", &Metrics::queue_depth)
      .def_ro("latency", &Metrics::latency)
      .def_ro("stages", &Metrics::stages);
}

}  // namespace

void bind_pipeline(nb::module_& module) {
  bind_descriptions(module);
  bind_metrics(module);
  const nb::class_<Stream> stream(module, "Stream");
  nb::class_<Ticket>(module, "Ticket")
      .def("result", &Ticket::result)
      .def("is_ready", &Ticket::is_ready)
      .def("cancel", [](Ticket& ticket) { ticket.stop->request(); });

  const auto in_flight = [](const Handle& handle) {
    return detail::PipelineState::of(*handle.pipeline()).in_flight_limit.load();
  };
  const auto workers = [](Pipeline& pipeline) {
    return detail::PipelineState::of(pipeline).given_now().workers;
  };
  const auto bytes = [](const Pipeline& pipeline) { return pipeline.options().in_flight_bytes; };
  const auto clone = [](const Pipeline& pipeline) { return Handle(pipeline.clone()); };
  const auto profile = [](const Handle& handle, nb::handle detail) {
    forward<ProfileDetail> (&Pipeline::start_profiling)(handle, profile_detail(detail));
  };
  nb::class_<Handle>(module, "Pipeline")
      .def_static("open", open_handle<Builder>)
      .def_static("open", open_handle<Module>)
      .def_static("open", open_handle<Path>)
      .def("submit", &Handle::submit, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg())
      .def("drain", interruptible(&Pipeline::drain))
      .def("add_worker", interruptible(&Pipeline::add_worker))
      .def("remove_worker", interruptible(&Pipeline::remove_worker))
      .def("workers", forward(workers))
      .def("close", &Handle::close)
      .def("cancel_all", &Handle::cancel_all)
      .def("release", &Handle::release)
      .def("is_released", &Handle::is_released)
      .def("leak", &Handle::leak)
      .def("wait_until_freed", &Handle::wait_until_freed)
      .def("open_stream", forward(&Pipeline::open_stream))
      .def("inputs", forward(&Pipeline::inputs))
      .def("optional_inputs", forward(&Pipeline::optional_inputs))
      .def("outputs", forward(&Pipeline::outputs))
      .def("most_in_flight", in_flight)
      .def("most_bytes_in_flight", forward(bytes))
      .def("plan", forward(&Pipeline::plan))
      .def("options",
           [](const Handle& handle) { return keywords_of(handle.pipeline()->options()); })
      .def("bytes_in_flight", forward(&Pipeline::bytes_in_flight))
      .def("stage_loads", forward(&Pipeline::stage_loads))
      .def("replaced_weights", forward(replaced_weights))
      .def("hosts", forward(&Pipeline::hosts))
      .def("metrics", forward(&Pipeline::metrics))
      .def("set_params", forward<std::string, Tensors>(&Pipeline::set_params))
      .def("clone", forward(clone))
      .def("save", forward<Path>(&Pipeline::save))
      .def("start_profiling", profile)
      .def("stop_profiling", forward(&Pipeline::stop_profiling))
      .def("report", forward(&Pipeline::report));
}

}  // namespace stagewise::python
