#pragma once

#include "actors/runtime/stage.hpp"

/// The stages that one machine runs for one pipeline, and the way to any stage.
namespace stagewise {

/// Takes each delivery to its receiver's mailbox, whether that is here or behind a link.
struct Router {
  void send(Delivery&& delivery) const;

  /// Deliveries of any other attempt are dropped.
  std::uint32_t attempt = 0;
  /// The stages here. Those that only other machines run are null.
  std::map<const Topology*, Table<SubgraphIndex, std::unique_ptr<Stage>>> stages;
  /// Null on a worker.
  const Actor* coordinator = nullptr;
  /// Takes a delivery that is for another machine, and says so. Empty without workers.
  std::function<bool(Delivery&)> forward;
};

/// Starts and ends the stage actors. It is the same in the caller's process and in a worker, and
/// all calls are on the stages' strand.
class StageHost {
 public:
  explicit StageHost(Stage::Environment environment) : environment_(std::move(environment)) {}

  Router& router() { return router_; }

  /// Starts the stages that have a program, unless they run, and gives each its own.
  void install(const Version& version, const Programs& programs);
  void uninstall(std::uint32_t version);
  /// Tells the stages that some requests have been stopped.
  void sweep();
  /// Drops all work, and from now on takes only that of this attempt.
  void restart(std::uint32_t attempt);

 private:
  void for_each_stage(const std::function<void(Stage&)>& tell);

  Stage::Environment environment_;
  Router router_;
};

}  // namespace stagewise
