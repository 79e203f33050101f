#include "libpipeline/serve/models/resources.hpp"

#include "libpipeline/core/options.hpp"

namespace stagewise::serve {
namespace {

/// Parsing or tokenising so much text takes less than a millisecond.
constexpr std::size_t few_bytes = std::size_t{8} << 10;

void post_for(Exchange& exchange, WorkQueue& queue, std::function<void()> work) {
  queue.post([held = exchange.shared_from_this(), work = std::move(work)] { held->attempt(work); });
}

}  // namespace

Resources::Resources(Traffic& shared, ModelSources sources, const LoadOptions& loading,
                     Clock::duration sequence_idle, bool may_control)
    : traffic(shared),
      store(std::move(sources), loading),
      sequences(sequence_idle),
      allows_control_(may_control),
      coding_(threads_in(loading.pipeline), std::max<std::size_t>(loading.queue, 256),
              "large requests") {}

void Resources::code(Exchange& exchange, std::size_t bytes, std::function<void()> work) {
  bytes <= few_bytes ? exchange.attempt(work) : post_for(exchange, coding_, std::move(work));
}

void Resources::decode(Exchange& exchange, Body body, std::size_t bytes,
                       std::function<void(Body&)> work) {
  bytes = body.coding.empty() ? bytes : SIZE_MAX;
  if (bytes > few_bytes) {
    coding_.require_room();
  }
  code(exchange, bytes, [this, body = std::move(body), work = std::move(work)]() mutable {
    traffic.inflate(body);
    work(body);
  });
}

void Resources::inspect(Exchange& exchange, std::function<void()> work) {
  inspecting_.require_room();
  post_for(exchange, inspecting_, std::move(work));
}

void Resources::control(Exchange& exchange, std::function<void()> work) {
  if (!allows_control_) {
    refuse(Status::Forbidden,
           "clients may load and unload models only if the server has --model-control");
  }
  // Any page that a user opens can make the browser send this to a server on the user's machine.
  if (!exchange.head().header("origin").empty()) {
    refuse(Status::Forbidden, "web pages may not load or unload models");
  }
  controlling_.require_room();
  post_for(exchange, controlling_, std::move(work));
}

}  // namespace stagewise::serve
