#include "actors/worker/request_table.hpp"

namespace stagewise::cluster {

std::shared_ptr<Request> RequestTable::request_for(const RequestValues& values,
                                                   std::shared_ptr<const Deployment> deployment) {
  std::weak_ptr<Request>& known = requests_[values.request];
  std::shared_ptr<Request> request = known.lock();
  if (request) {
    return request;
  }
  known = request = std::make_shared<Request>(std::move(deployment), values.selection,
                                              OutputBinding(), values.lane, values.stream);
  request->replicas = values.replicas;
  if (cancelled_.contains(values.request)) {
    request->progress.cancel();
  }
  const std::uint64_t serial = recorder_ ? recorder_->serial() : 0;
  if (const auto& profiling = values.profiling; profiling && profiling->recorder >= serial) {
    if (profiling->recorder > serial) {
      recorder_ = std::make_shared<Recorder>(profiling->recorder, profiling->records_nodes);
    }
    request->recorder = recorder_;
    request->recorded_as = profiling->number;
  }
  return request;
}

void RequestTable::cancel(const Cancel& cancel) {
  cancelled_.erase(cancelled_.begin(), cancelled_.lower_bound(cancel.oldest));
  for (const std::uint64_t number : cancel.requests) {
    cancelled_.insert(number);
    if (const std::shared_ptr<Request> request = requests_[number].lock()) {
      request->progress.cancel();
    }
  }
}

void RequestTable::clear() {
  for (const auto& [number, known] : std::exchange(requests_, {})) {
    if (const std::shared_ptr<Request> request = known.lock()) {
      request->progress.cancel();
    }
  }
}

std::uint64_t RequestTable::oldest() {
  while (!requests_.empty() && requests_.begin()->second.expired()) {
    requests_.erase(requests_.begin());
  }
  return requests_.empty() ? 0 : requests_.begin()->first;
}

void RequestTable::forget_ended() {
  std::erase_if(requests_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace stagewise::cluster
