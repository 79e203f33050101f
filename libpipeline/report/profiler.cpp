#include "libpipeline/report/profiler.hpp"

namespace stagewise {

void Profiler::start(const Version& version, const Programs& programs, ProfileDetail detail) {
  const std::lock_guard lock(mutex_);
  recorder_ = std::make_shared<Recorder>(recorder_ ? recorder_->serial() + 1 : 1,
                                         detail == ProfileDetail::Kernels);
  recorder_->describe(version, programs);
  is_on_ = true;
}

std::shared_ptr<Recorder> Profiler::recorder() const {
  const std::lock_guard lock(mutex_);
  return recorder_;
}

void Profiler::attach(Submission& submission) {
  if (!is_on_) {
    return;
  }
  Request& request = *submission.request;
  request.recorder = recorder();
  request.recorded_as = request.recorder->number_request();
  submission.receiver = [receiver = std::move(submission.receiver), recorder = request.recorder,
                         number = request.recorded_as, submitted = Clock::now()](Outcome outcome) {
    recorder->add_request(
        {number, submitted, Clock::now(), std::holds_alternative<Failure>(outcome)});
    receiver(std::move(outcome));
  };
}

Recording Profiler::recording(const Version& version, const Programs& programs) const {
  if (const std::shared_ptr<Recorder> current = recorder()) {
    return current->recording();
  }
  Recorder empty(0, true);
  empty.describe(version, programs);
  return empty.recording();
}

}  // namespace stagewise
