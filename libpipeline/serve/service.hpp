#pragma once

#include <thread>

#include "libpipeline/serve/access.hpp"
#include "libpipeline/serve/monitor/status_page.hpp"

namespace stagewise::serve {

struct ServiceOptions {
  ModelSources sources;
  LoadOptions loading;
  /// How often to look at the repository; 0 for never.
  std::chrono::milliseconds poll{};
  /// Whether clients may load and unload models.
  bool allows_control = false;
  std::chrono::milliseconds sequence_idle{};
};

/// All that `stagewise serve` does, apart from its sockets: it holds the models, keeps them up to
/// date, and takes each request to its route.
class Service : public Handler {
 public:
  /// Loads the models. `traffic` must outlive it.
  Service(Traffic& traffic, Access access, const ServiceOptions& options);

  std::size_t model_count() const { return resources_.store.in_service().size(); }

  void screen(const Head& head) const override { access_.check(head); }
  void serve(const std::shared_ptr<HttpExchange>& exchange, Body body) override;
  GrpcReader open(const std::shared_ptr<GrpcCall>& call) override;
  std::string explain(const Head& head, const Refusal& refusal) const override;

 private:
  void keep_house();

  Access access_;
  StatusPage page_;
  Resources resources_;
  // Apart, since loading a model may take minutes.
  std::jthread housekeeper_;
  std::jthread watcher_;
};

}  // namespace stagewise::serve
