#include "libpipeline/report/profiler.hpp"

namespace stagewise {

void Profiler::start(const Topology& deployment, ProfileDetail detail) {
  auto fresh = std::make_shared<Recorder>(deployment, detail == ProfileDetail::Kernels);
  const std::lock_guard lock(mutex_);
  recorder_.swap(fresh);
  is_on_ = true;
}

std::shared_ptr<Recorder> Profiler::recorder() const {
  const std::lock_guard lock(mutex_);
  return recorder_;
}

void Profiler::attach(Submission& request) {
  if (!is_on_) {
    return;
  }
  Request& job = *request.job;
  job.recorder = recorder();
  job.recorded_as = job.recorder->number_request();
  request.receiver = [receiver = std::move(request.receiver), recorder = job.recorder,
                      number = job.recorded_as, submitted = Clock::now()](Outcome outcome) {
    recorder->add_request(
        {number, submitted, Clock::now(), std::holds_alternative<Failure>(outcome)});
    receiver(std::move(outcome));
  };
}

Recording Profiler::recording(const Topology& deployment) const {
  const std::shared_ptr<Recorder> current = recorder();
  return current ? current->recording() : Recorder(deployment, true).recording();
}

}  // namespace stagewise
