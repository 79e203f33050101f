#pragma once

#include "actors/worker/worker.hpp"
#include "libpipeline/serve/access.hpp"

namespace stagewise::serve {

/// What a worker answers on its HTTP port: its metrics, and probes of its health.
class WorkerMonitor : public Handler {
 public:
  /// The worker must outlive it.
  WorkerMonitor(const cluster::Worker& worker, Access access)
      : worker_(worker), access_(std::move(access)) {}

  /// The worker is not ready from now on.
  void note_draining() { is_draining_ = true; }

  void screen(const Head& head) const override { access_.check(head); }
  void serve(const std::shared_ptr<HttpExchange>& exchange, Body body) override;

 private:
  const cluster::Worker& worker_;
  Access access_;
  std::atomic<bool> is_draining_ = false;
};

}  // namespace stagewise::serve
