#include "libpipeline/serve/service.hpp"

#include <condition_variable>

#include "libpipeline/serve/base/log.hpp"
#include "libpipeline/serve/kserve/routes.hpp"
#include "libpipeline/serve/monitor/server_metrics.hpp"
#include "libpipeline/serve/openai/routes.hpp"

namespace stagewise::serve {
namespace {

std::jthread repeat(Clock::duration pause, std::function<void()> work) {
  return std::jthread([pause, work = std::move(work)](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any waiting;
    for (std::unique_lock lock(mutex);
         !waiting.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); });) {
      try {
        work();
      } catch (...) {
        log(Level::Error, "a periodic task failed", {{"error", current_error_message()}});
      }
    }
  });
}

}  // namespace

Service::Service(Traffic& traffic, Access access, const ServiceOptions& options)
    : access_(std::move(access)),
      resources_(traffic, options.sources, options.loading, options.sequence_idle,
                 options.allows_control),
      housekeeper_(repeat(std::chrono::seconds(1), [this] { keep_house(); })) {
  if (!options.sources.repository.empty() && options.poll.count() > 0) {
    watcher_ = repeat(options.poll, [this] { resources_.store.poll(); });
  }
}

void Service::keep_house() {
  std::set<std::string> names;
  for (const auto& model : resources_.store.in_service()) {
    names.insert(model->name());
  }
  resources_.sequences.expire(names);
  page_.take_samples(resources_.store);
}

void Service::serve(const std::shared_ptr<HttpExchange>& exchange, Body body) {
  const std::string path = exchange->head().decoded_path();
  if (path == "/" || path == "/metrics") {
    exchange->head().require_method("GET");
    resources_.inspect(*exchange, [this, exchange, path] {
      exchange->respond(path == "/" ? page_.response(resources_) : server_metrics(resources_));
    });
  } else if (openai::has_path(path)) {
    openai::serve_http(resources_, exchange, path, std::move(body));
  } else {
    kserve::serve_http(resources_, exchange, path, std::move(body));
  }
}

GrpcReader Service::open(const std::shared_ptr<GrpcCall>& call) {
  return kserve::open_grpc(resources_, call);
}

std::string Service::explain(const Head& head, const Refusal& refusal) const {
  return openai::has_path(head.path) ? openai::explain(refusal) : Handler::explain(head, refusal);
}

}  // namespace stagewise::serve
