#pragma once

#include <stagewise/report.hpp>

#include "actors/admission/admission.hpp"
#include "actors/request/recorder.hpp"

/// Turning a pipeline's profiling on and off.
namespace stagewise {

/// Decides which of a pipeline's requests are recorded. Any thread may use it.
class Profiler {
 public:
  void start(const Version& version, const Programs& programs, ProfileDetail detail);
  void stop() { is_on_ = false; }

  /// For a request that has its receiver. While profiling is off, it costs one load.
  void attach(Submission& submission);

  /// An empty one of that version if profiling has never been on.
  Recording recording(const Version& version, const Programs& programs) const;

 private:
  std::shared_ptr<Recorder> recorder() const;

  std::atomic<bool> is_on_ = false;
  mutable std::mutex mutex_;
  std::shared_ptr<Recorder> recorder_;
};

}  // namespace stagewise
