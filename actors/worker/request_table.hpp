#pragma once

#include "actors/wire/messages.hpp"

namespace stagewise::cluster {

/// What a worker knows of one pipeline's requests. It is not told when one has ended, and so keeps
/// each only for as long as a stage or a link does.
class RequestTable {
 public:
  /// The same for all of a request's messages that are here at once.
  std::shared_ptr<Request> request_for(const RequestValues& values,
                                       std::shared_ptr<const Deployment> deployment);

  /// Also stops those that have yet to come.
  void cancel(const Cancel& cancel);
  /// Stops and forgets all.
  void clear();
  /// Among those that are here; zeros if there are none.
  Budget::Oldest oldest();
  void forget_ended();

  /// Null before the first profiled request.
  Recorder* recorder() const { return recorder_.get(); }

 private:
  std::map<std::uint64_t, std::weak_ptr<Request>> requests_;
  /// The same, by priority.
  std::map<Rank, std::weak_ptr<Request>> ranked_;
  std::set<std::uint64_t> cancelled_;
  std::shared_ptr<Recorder> recorder_;
};

}  // namespace stagewise::cluster
