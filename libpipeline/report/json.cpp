// A report as JSON, and as a trace for Perfetto.

#include "libpipeline/io/json.hpp"

#include <cmath>
#include <set>

#include "libpipeline/report/forms.hpp"

namespace stagewise {
namespace {

using io::Json;
using io::value_or_null;

/// To the nanosecond, which keeps the numbers short.
double microseconds(double seconds) {
  return std::round(seconds * 1e9) / 1e3;
}

Json to_json(const Report::Verdict& verdict) {
  return {{"requests", verdict.requests},
          {"failed", verdict.failed},
          {"seconds", verdict.seconds},
          {"throughput", verdict.throughput},
          {"latency_ms", {{"p50", 1e3 * verdict.latency_p50}, {"p99", 1e3 * verdict.latency_p99}}},
          {"mean_in_flight", verdict.mean_in_flight},
          {"bottleneck", value_or_null(verdict.bottleneck)},
          {"finding", verdict.finding},
          {"advice", verdict.advice}};
}

Json to_json(const Histogram& times) {
  return {{"mean", 1e3 * mean_seconds(times)},
          {"p50", 1e3 * times.quantile(0.5)},
          {"p99", 1e3 * times.quantile(0.99)}};
}

Json to_json(const GenerationMetrics& counts) {
  return {{"prompt_tokens", counts.prompt_tokens},
          {"cached_tokens", counts.cached_tokens},
          {"generated_tokens", counts.generated_tokens},
          {"computed_tokens", counts.computed_tokens},
          {"preemptions", counts.preemptions},
          {"rebuilds", counts.rebuilds},
          {"cache_bytes", counts.cache_bytes},
          {"cache_peak_bytes", counts.cache_peak_bytes},
          {"time_to_first_token_ms", to_json(counts.time_to_first_token)},
          {"time_between_tokens_ms", to_json(counts.time_between_tokens)}};
}

Json to_json(const Report::Host& host) {
  return {{"name", host.name}, {"threads", host.threads}, {"busy_share", host.busy_share}};
}

Json to_json(const Report::Stage& stage) {
  return {{"name", stage.name},
          {"backend", stage.backend},
          {"requests", stage.requests},
          {"time_us", microseconds(per_request(stage, stage.busy_seconds))},
          {"queue_wait_us", microseconds(per_request(stage, stage.waiting_seconds))},
          {"capacity", stage.capacity},
          {"busy_share", stage.busy_share},
          {"weight_bytes", stage.weight_bytes},
          {"scratch_bytes", stage.scratch_bytes},
          {"hosts", stage.hosts},
          {"batch_fill", stage.batch_fill},
          {"padding", stage.padding}};
}

Json to_json(const Report::Node& node) {
  Json json{{"name", node.name},
            {"original_names", node.original_names},
            {"original_types", node.original_types},
            {"implementation", node.implementation},
            {"stage", node.stage},
            {"order", 0},
            {"within", node.within}};
  const auto shape_of = [](const Report::Value& output) { return value_or_null(output.shape); };
  json["outputs"] = mapped(node.outputs, &Report::Value::name);
  json["output_shapes"] = mapped(node.outputs, shape_of);
  json["output_layouts"] = mapped(node.outputs, &Report::Value::layout);
  json["output_precisions"] = mapped(node.outputs, precision_of);
  json["calls"] = node.calls;
  json["time_us"] = value_or_null(microseconds_of(node));
  json["gflops"] =
      node.flops > 0 && node.seconds > 0 ? Json(node.flops / node.seconds / 1e9) : Json();
  return json;
}

Json with_value(Json json, const Report::Value& value) {
  json["tensor"] = value.name;
  json["precision"] = precision_of(value);
  json["shape"] = value_or_null(value.shape);
  json["layout"] = value.layout;
  json["bytes"] = value.bytes;
  return json;
}

Json to_json(const Report::Edge& edge) {
  return with_value({{"from", value_or_null(edge.from)}, {"to", value_or_null(edge.to)}},
                    edge.value);
}

Json to_json(const Report::Transfer& transfer) {
  return with_value(
      {{"from_stage", transfer.from}, {"to_stage", transfer.to}, {"count", transfer.count}},
      transfer.value);
}

Json to_json(const Report::RemovedLayer& layer) {
  return {{"name", layer.name}, {"type", layer.type}, {"reason", layer.reason}};
}

Json to_json(const Report::Request& request) {
  return {{"request", request.number},
          {"submitted_us", microseconds(request.submitted)},
          {"ended_us", microseconds(request.ended)},
          {"failed", request.has_failed}};
}

Json to_json(const Report::Run& run) {
  return {{"request", run.request},
          {"stage", run.stage},
          {"host", run.host},
          {"thread", run.thread},
          {"ready_us", microseconds(run.ready)},
          {"start_us", microseconds(run.start)},
          {"end_us", microseconds(run.end)}};
}

/// A list with an entry on each line, which is never in memory as a whole tree.
class Lines {
 public:
  void add(const Json& entry) { text_ += (text_.empty() ? "\n  " : ",\n  ") + io::to_text(entry); }
  std::string text() const { return '[' + text_ + ']'; }

 private:
  std::string text_;
};

template <typename Entry>
std::string list_of(const std::vector<Entry>& entries) {
  Lines lines;
  for (const Entry& entry : entries) {
    Json json = to_json(entry);
    if constexpr (std::is_same_v<Entry, Report::Node>) {
      json["order"] = &entry - entries.data();
    }
    lines.add(json);
  }
  return lines.text();
}

constexpr int threads_process = 1;
constexpr int requests_process = 2;

Json event(const char* phase, int process, std::size_t thread, const std::string& name,
           double seconds) {
  return {{"ph", phase},  {"pid", process},   {"tid", thread + 1},
          {"name", name}, {"cat", "request"}, {"ts", microseconds(seconds)}};
}

void add_name(Lines& events, const char* what, int process, std::size_t thread,
              const std::string& name) {
  Json naming = event("M", process, thread, what, 0);
  naming["args"]["name"] = name;
  events.add(naming);
}

/// A slice for each run, and a flow through those of each request.
void add_runs(Lines& events, const Report& report) {
  std::map<std::uint64_t, std::pair<const Report::Run*, const Report::Run*>> ends;
  std::set<std::size_t> threads;
  for (const Report::Run& run : report.runs) {
    ends.try_emplace(run.request, &run, &run).first->second.second = &run;
    if (threads.insert(run.thread).second) {
      add_name(events, "thread_name", threads_process, run.thread,
               fmt::format("thread {}{}", run.thread,
                           report.hosts.empty() ? "" : " on " + report.hosts.at(run.host).name));
    }
  }
  for (const Report::Run& run : report.runs) {
    const std::string name =
        fmt::format("stage {}: {}", run.stage, report.stages.at(run.stage).name);
    Json slice = event("X", threads_process, run.thread, name, run.start);
    slice["dur"] = microseconds(run.end - run.start);
    slice["args"] = {{"request", run.request},
                     {"stage", run.stage},
                     {"queue_wait_us", microseconds(run.start - run.ready)}};
    events.add(slice);
    if (const auto [first, last] = ends[run.request]; first != last) {
      const char* const phase = &run == first ? "s" : &run == last ? "f" : "t";
      Json step = event(phase, threads_process, run.thread, "path", run.start);
      step["id"] = run.request + 1;
      step["bp"] = "e";
      events.add(step);
    }
  }
}

}  // namespace

std::string report_as_json(const Report& report) {
  std::string text =
      fmt::format(R"({{"format": "stagewise report", "version": {})", report_version);
  const auto add = [&](std::string_view key, const std::string& value) {
    text += fmt::format(",\n \"{}\": {}", key, value);
  };
  add("title", io::to_text(report.title));
  add("verdict", io::to_text(to_json(report.verdict)));
  if (report.generation) {
    add("generation", io::to_text(to_json(*report.generation)));
  }
  add("hosts", list_of(report.hosts));
  add("stages", list_of(report.stages));
  add("nodes", list_of(report.nodes));
  add("edges", list_of(report.edges));
  add("transfers", list_of(report.transfers));
  add("optimised_out", list_of(report.optimised_out));
  add("requests", list_of(report.requests));
  add("runs", list_of(report.runs));
  return text + "}\n";
}

std::string report_as_trace(const Report& report) {
  Lines events;
  add_name(events, "process_name", threads_process, 0, "Threads");
  add_name(events, "process_name", requests_process, 0, "Requests");
  add_runs(events, report);
  for (const Report::Request& request : report.requests) {
    for (const auto& [phase, seconds] :
         {std::pair("b", request.submitted), std::pair("e", request.ended)}) {
      Json end = event(phase, requests_process, 0, "request", seconds);
      end["id2"]["local"] = fmt::format("{:#x}", request.number + 1);
      end["args"] = {{"request", request.number}, {"failed", request.has_failed}};
      events.add(end);
    }
  }
  return fmt::format("{{\"displayTimeUnit\": \"ms\", \"traceEvents\": {}}}\n", events.text());
}

}  // namespace stagewise
