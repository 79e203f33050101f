#pragma once

#include "actors/admission/executor.hpp"

namespace stagewise::cluster {

/// One machine's stage actors for one pipeline, and the actor that routes all their mail. That one
/// also runs its owner's logic, which therefore needs no locks.
class Site {
 public:
  /// The actor calls these.
  struct Owner {
    /// With each delivery that a stage sends.
    std::function<void(Delivery)> route;
    /// After each message.
    std::function<void()> settle;
    /// Ten times a second.
    std::function<void()> tick;
    /// With the message of an exception that any of these or a chore has thrown.
    std::function<void(const std::string&)> fault;
  };

  /// Has the actor do a chore. Any thread may call it, and after `stop` it does nothing.
  using Post = std::function<void(std::function<void()>)>;

  explicit Site(Owner owner);
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site();

  const Post& poster() const { return post_; }
  /// Waits for the chores posted so far, and for the runs under way. The actor must not call it.
  void stop();

  // The rest is for the actor alone.

  /// It must come before the first delivery. Later calls are ignored.
  void equip(Executor::Services services);
  /// To the stage that it names, which is started if need be.
  void deliver(Delivery delivery);
  /// Tells the stages that some requests have been stopped.
  void sweep();
  /// Ends the stages, with all that they were waiting for.
  void reset();

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
  Post post_;
};

}  // namespace stagewise::cluster
