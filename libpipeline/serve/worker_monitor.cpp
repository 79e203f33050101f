#include "libpipeline/serve/worker_monitor.hpp"

#include "libpipeline/serve/monitor/exposition.hpp"

namespace stagewise::serve {
namespace {

HttpResponse metrics_of(const cluster::Worker& worker) {
  Exposition all;
  const std::vector<cluster::PipelineStatus> pipelines = worker.status();
  all.add_gauge("worker_pipelines", "Pipelines that use this worker.", {}, pipelines.size());
  for (const cluster::PipelineStatus& pipeline : pipelines) {
    for (const auto& [stage, metrics] : pipeline.stages) {
      all.add_stage("stage", {{"pipeline", pipeline.name}, {"stage", std::to_string(stage)}},
                    metrics);
    }
  }
  return all.response();
}

}  // namespace

void WorkerMonitor::serve(const std::shared_ptr<HttpExchange>& exchange, Body /*body*/) {
  const Head& head = exchange->head();
  if (head.path != "/metrics" && !head.is_probe()) {
    head.refuse_path();
  }
  head.require_method("GET");
  if (head.path.ends_with("/ready") && is_draining_) {
    refuse(Status::Unavailable, "the worker is shutting down");
  }
  exchange->respond(head.is_probe() ? HttpResponse() : metrics_of(worker_));
}

}  // namespace stagewise::serve
