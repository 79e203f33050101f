#include "actors/worker/request_table.hpp"

namespace stagewise::cluster {
namespace {

/// The first key whose request is still here, or an empty one. It removes those before.
template <typename Key>
Key first_alive(std::map<Key, std::weak_ptr<Request>>& requests) {
  while (!requests.empty() && requests.begin()->second.expired()) {
    requests.erase(requests.begin());
  }
  return requests.empty() ? Key() : requests.begin()->first;
}

}  // namespace

std::shared_ptr<Request> RequestTable::request_for(const RequestValues& values,
                                                   std::shared_ptr<const Deployment> deployment) {
  std::weak_ptr<Request>& known = requests_[values.request];
  std::shared_ptr<Request> request = known.lock();
  if (request) {
    return request;
  }
  known = request = std::make_shared<Request>(std::move(deployment), values.selection,
                                              OutputBinding(), values.lane, values.stream);
  ranked_[{values.priority, values.request}] = request;
  request->replicas = values.replicas;
  request->label = values.label;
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
  ranked_.clear();
  for (const auto& [number, known] : std::exchange(requests_, {})) {
    if (const std::shared_ptr<Request> request = known.lock()) {
      request->progress.cancel();
    }
  }
}

Budget::Oldest RequestTable::oldest() {
  return {first_alive(requests_), first_alive(ranked_).number};
}

void RequestTable::forget_ended() {
  const auto has_ended = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(requests_, has_ended);
  std::erase_if(ranked_, has_ended);
}

}  // namespace stagewise::cluster
