#include "libpipeline/serve/monitor/server_metrics.hpp"

#include "libpipeline/generate/generator.hpp"
#include "libpipeline/serve/monitor/exposition.hpp"

namespace stagewise::serve {
namespace {

using Labels = Exposition::Labels;

Labels with_status(const Labels& labels, Status status) {
  return with_label(labels, "status", std::to_string(number_of(status)));
}

void add_generation(Exposition& all, const Labels& labels, const GenerationMetrics& text) {
  all.add_gauge("generations_running", "Sequences that hold a share of the cache.", labels,
                text.running);
  all.add_gauge("generations_waiting", "Sequences that wait for a share of the cache.", labels,
                text.waiting);
  all.add_counter("prompt_tokens_total", "Tokens of prompts.", labels, text.prompt_tokens);
  all.add_counter("cached_tokens_total", "Tokens of prompts that were in the cache.", labels,
                  text.cached_tokens);
  all.add_counter("generated_tokens_total", "Generated tokens.", labels, text.generated_tokens);
  all.add_counter("preemptions_total", "Sequences that gave up their share of the cache.", labels,
                  text.preemptions);
  all.add_gauge("cache_bytes", "The bound on the cache.", labels, text.cache_bytes);
  all.add_gauge("cache_used_bytes", "What sequences hold of the cache.", labels,
                text.cache_used_bytes);
  all.add_histogram("time_to_first_token_seconds", "From a sequence's start to its first token.",
                    labels, text.time_to_first_token);
  all.add_histogram("time_between_tokens_seconds", "From each token to the next.", labels,
                    text.time_between_tokens);
}

void add_workers(Exposition& all, const Labels& labels, Pipeline& pipeline) {
  const std::vector<HostInfo> hosts = pipeline.hosts();
  for (std::size_t host = 1; host < hosts.size(); ++host) {  // The first is this machine.
    const Labels own = with_label(labels, "worker", hosts[host].name);
    all.add_gauge("worker_up", "Whether a worker can take the model's stages.", own,
                  hosts[host].is_up);
    all.add_counter("worker_weight_bytes_sent_total", "Weights that a worker's cache has lacked.",
                    own, hosts[host].weight_bytes_sent);
    for (const auto& [stage, metrics] : PipelineState::of(pipeline).metrics_at(hosts[host].name)) {
      all.add_stage("worker_stage", with_label(own, "stage", std::to_string(stage)), metrics);
    }
  }
}

void add_model(Exposition& all, ServedModel& model) {
  const Labels labels{{"model", model.name()}, {"version", model.version()}};
  Statistics seen = model.ledger().statistics();
  seen.requests.try_emplace(Status::Ok);
  for (const auto& [status, count] : seen.requests) {
    all.add_counter("requests_total", "Requests to a model, by how they have ended.",
                    with_status(labels, status), count);
  }
  all.add_histogram("request_seconds", "From a request's first byte to its result.", labels,
                    seen.latency);
  all.add_gauge("queue_places", "Places in a model's queue that requests hold.", labels,
                seen.queued);
  all.add_gauge("model_ready", "Whether each stage has a host.", labels, model.is_ready());
  const Metrics metrics = model.pipeline().metrics();
  all.add_counter("replays_total", "Requests started again after a worker's loss or fault.", labels,
                  metrics.replays);
  for (std::size_t stage = 0; stage < metrics.stages.size(); ++stage) {
    all.add_stage("stage", with_label(labels, "stage", std::to_string(stage)),
                  metrics.stages[stage]);
  }
  add_workers(all, labels, model.pipeline());
  if (model.kind() == ModelKind::Language) {
    add_generation(all, labels, model.generator().engine->metrics());
  }
}

}  // namespace

HttpResponse server_metrics(const Resources& resources) {
  Exposition all;
  const Traffic& traffic = resources.traffic;
  all.add_gauge("connections", "Open connections.", {}, traffic.connections.load());
  all.add_gauge("buffered_bytes", "Requests and responses in memory.", {},
                traffic.buffered_bytes());
  all.add_gauge("sequences", "Open KServe sequences.", {}, resources.sequences.size());
  for (const auto& [kind, count] : traffic.responses()) {
    all.add_counter(
        "responses_total", "Ends of HTTP requests and gRPC calls, on all routes.",
        with_status({{"protocol", kind.first == Scheme::Http ? "http" : "grpc"}}, kind.second),
        count);
  }
  all.add_counter("load_failures_total", "Loads of models that have failed.", {},
                  resources.store.load_failures());
  for (const auto& model : resources.store.in_service()) {
    add_model(all, *model);
  }
  return all.response();
}

}  // namespace stagewise::serve
