#pragma once

#include "actors/net/network.hpp"
#include "actors/net/resolver.hpp"

namespace stagewise::cluster {

/// Called once, with an error or without.
using Done = std::function<void(std::optional<std::string>)>;

/// What a pipeline on workers is set up with.
struct ClusterOptions {
  std::vector<Address> workers;
  std::optional<Keys> keys;
  /// The name under which pipelines share their bound on bytes; or empty.
  std::string budget;
  /// For the stages on this machine.
  int threads = 1;
  /// Starts a `ChildWorker`, once the flags for its libraries and backends have been added.
  std::vector<std::string> child_command;

  /// These five are as in the public `Failover`.
  bool may_fall_back = false;
  int tries = 1;
  Network::Duration silence{};
  Network::Duration patience{};
  /// Empty if nobody listens.
  std::function<void(const std::string&)> on_event;

  /// What workers show for the pipeline.
  std::string title = {};
  Resolve resolve = cluster::resolve;
  /// Between the lookups of a name whose workers are all up.
  Network::Duration lookup_interval{5000};

  void notify(const std::string& event) const try {
    on_event ? on_event(event) : void();
  } catch (...) {
    return;  // A fault in telling of a loss must not add to it.
  }
};

}  // namespace stagewise::cluster
