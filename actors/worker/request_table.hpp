#pragma once

#include "actors/wire/messages.hpp"

namespace stagewise::cluster {

/// What a worker knows of one pipeline's requests. It is not told when one has ended, and so keeps
/// each only for as long as a stage does.
class Jobs {
 public:
  /// The same for all of a request's messages that are here at once.
  std::shared_ptr<Request> job_for(const Values& values,
                                   const std::shared_ptr<const Topology>& deployment);

  /// Also those that have yet to come.
  void cancel(const Cancel& cancel);
  /// Stops and forgets all.
  void clear();
  void forget_ended();

  /// Null before the first profiled request.
  Recorder* recorder() const { return recorder_.get(); }
  /// Of the coordinator's recorder that this one stands for.
  std::uint64_t recorder_serial() const { return serial_; }

 private:
  std::map<std::uint64_t, std::weak_ptr<Request>> jobs_;
  std::set<std::uint64_t> cancelled_;
  std::shared_ptr<Recorder> recorder_;
  std::uint64_t serial_ = 0;
};

}  // namespace stagewise::cluster
