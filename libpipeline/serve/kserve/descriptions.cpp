#include "libpipeline/serve/kserve/descriptions.hpp"

#include <algorithm>

#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/serve/kserve/tensors.hpp"

namespace stagewise::serve::kserve {
namespace {

using io::Json;

constexpr std::string_view platform = "stagewise";

/// Any batch is taken, but clients need a number.
constexpr int stated_batch_size = 1024;

/// KServe has no word for a free rank, so that is one free size.
Shape shape_of(const TensorInfo& port) {
  return port.shape.value_or(Shape{free_size});
}

Json duration(std::uint64_t count, double seconds) {
  return {{"count", count}, {"ns", static_cast<std::uint64_t>(seconds * 1e9)}};
}

Json statistics_of(ServedModel& model) {
  const Statistics seen = model.ledger().statistics();
  const std::vector<StageMetrics> stages = model.pipeline().metrics().stages;
  const std::uint64_t succeeded = seen.latency.count();
  const auto ended = sum_of<std::uint64_t>(seen.requests, [](auto one) { return one.second; });
  const auto total = [&](Histogram StageMetrics::*times) {
    return duration(succeeded, sum_of<double>(stages, [&](const StageMetrics& stage) {
                      return (stage.*times).sum_seconds;
                    }));
  };
  // A batch is one execution, and the stage with the largest batches has the fewest.
  std::uint64_t executions = succeeded;
  for (const StageMetrics& stage : stages) {
    executions =
        stage.busy.count() < stage.requests ? std::min(executions, stage.busy.count()) : executions;
  }
  const auto last = seen.last_request.time_since_epoch();
  return {{"name", model.name()},
          {"version", model.version()},
          {"last_inference", std::chrono::duration_cast<std::chrono::milliseconds>(last).count()},
          {"inference_count", seen.inferences},
          {"execution_count", executions},
          {"inference_stats",
           {{"success", duration(succeeded, seen.latency.sum_seconds)},
            {"fail", duration(ended - succeeded, seen.failed_seconds)},
            {"queue", total(&StageMetrics::waiting)},
            {"compute_input", duration(succeeded, 0)},
            {"compute_infer", total(&StageMetrics::busy)},
            {"compute_output", duration(succeeded, 0)},
            {"cache_hit", duration(0, 0)},
            {"cache_miss", duration(0, 0)}}},
          {"batch_stats", Json::array()}};
}

}  // namespace

std::string why_not_ready(const Resources& resources) {
  if (resources.traffic.is_draining) {
    return "the server is shutting down";
  }
  for (const auto& model : resources.store.in_service()) {
    if (!model->is_ready()) {
      return fmt::format("model {} has a stage that no worker runs", quote(model->name()));
    }
  }
  return "";
}

Json server_metadata() {
  return {{"name", platform},
          {"version", STAGEWISE_VERSION},
          {"extensions",
           {"binary_tensor_data", "model_configuration", "model_repository", "schedule_policy",
            "sequence", "statistics"}}};
}

Json model_metadata(const Resources& resources, ServedModel& model) {
  Json versions = Json::array();
  for (const auto& other : resources.store.in_service()) {
    if (other->name() == model.name()) {
      versions.insert(versions.begin(), other->version());
    }
  }
  const auto describe = [](const TensorInfo& port) {
    return Json{
        {"name", port.name}, {"datatype", datatype_of(port.type)}, {"shape", shape_of(port)}};
  };
  return {{"name", model.name()},
          {"versions", versions},
          {"platform", platform},
          {"inputs", mapped(model.inputs(), describe)},
          {"outputs", mapped(model.outputs(), describe)}};
}

Json model_config(const Resources& resources, ServedModel& model) {
  const ModelConfig& given = model.config();
  const auto describe = [&](const TensorInfo& port) {
    const Shape shape = shape_of(port);
    const bool is_text = port.type == ElementType::String;
    return Json{{"name", port.name},
                {"data_type", fmt::format("TYPE_{}", is_text ? "STRING" : datatype_of(port.type))},
                {"dims", Shape(shape.begin() + (model.takes_batches() ? 1 : 0), shape.end())}};
  };
  const int batch_size = given.is_given ? given.max_batch_size : stated_batch_size;
  Json config{{"name", model.name()},
              {"platform", platform},
              {"backend", platform},
              {"max_batch_size", model.takes_batches() ? batch_size : 0},
              {"input", mapped(model.inputs(), describe)},
              {"output", mapped(model.outputs(), describe)}};
  for (std::size_t place = 0; place < config["input"].size(); ++place) {
    config["input"][place]["optional"] = model.pipeline().inputs()[place].is_optional;
  }
  if (model.kind() == ModelKind::Tensors && PipelineState::remembers(model.pipeline())) {
    config["sequence_batching"]["max_sequence_idle_microseconds"] =
        std::chrono::duration_cast<std::chrono::microseconds>(
            resources.sequences.idle_time_of(model))
            .count();
  } else if (model.takes_batches() && given.batch_delay) {
    config["dynamic_batching"]["max_queue_delay_microseconds"] = given.batch_delay->count();
  }
  return config;
}

Json model_statistics(const Resources& resources, const std::string& name,
                      const std::string& version) {
  if (!name.empty()) {
    resources.store.find(name, version);
  }
  Json all = Json::array();
  for (const auto& model : resources.store.in_service()) {
    if (name.empty() ||
        (model->name() == name && (version.empty() || model->version() == version))) {
      all.push_back(statistics_of(*model));
    }
  }
  return {{"model_stats", all}};
}

Json repository_index(const Resources& resources, bool only_ready) {
  Json index = Json::array();
  for (const auto& [name, version, reason] : resources.store.index()) {
    if (reason.empty() || !only_ready) {
      Json& entry = index.emplace_back(Json{{"name", name}});
      if (!version.empty()) {
        entry["version"] = version;
      }
      entry["state"] = reason.empty() ? "READY" : "UNAVAILABLE";
      if (!reason.empty()) {
        entry["reason"] = reason;
      }
    }
  }
  return index;
}

}  // namespace stagewise::serve::kserve
