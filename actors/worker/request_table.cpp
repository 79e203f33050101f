#include "actors/worker/request_table.hpp"

namespace stagewise::cluster {

std::shared_ptr<Request> Jobs::job_for(const Values& values,
                                       const std::shared_ptr<const Topology>& deployment) {
  std::weak_ptr<Request>& known = jobs_[values.request];
  std::shared_ptr<Request> job = known.lock();
  if (job) {
    return job;
  }
  known = job = std::make_shared<Request>();
  job->deployment = deployment;
  job->selection = values.selection;
  job->lane = values.lane;
  job->stream = values.stream;
  job->itinerary = values.itinerary;
  if (cancelled_.contains(values.request)) {
    job->progress.cancel();
  }
  if (const auto& profiling = values.profiling; profiling && profiling->recorder >= serial_) {
    if (profiling->recorder > serial_) {
      serial_ = profiling->recorder;
      recorder_ = std::make_shared<Recorder>(*deployment, profiling->records_nodes);
    }
    job->recorder = recorder_;
    job->recorded_as = profiling->number;
  }
  return job;
}

void Jobs::cancel(const Cancel& cancel) {
  cancelled_.erase(cancelled_.begin(), cancelled_.lower_bound(cancel.oldest));
  for (const std::uint64_t request : cancel.requests) {
    cancelled_.insert(request);
    if (const std::shared_ptr<Request> job = jobs_[request].lock()) {
      job->progress.cancel();
    }
  }
}

void Jobs::clear() {
  for (const auto& [request, known] : std::exchange(jobs_, {})) {
    if (const std::shared_ptr<Request> job = known.lock()) {
      job->progress.cancel();
    }
  }
}

void Jobs::forget_ended() {
  std::erase_if(jobs_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace stagewise::cluster
