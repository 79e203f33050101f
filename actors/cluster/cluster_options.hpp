#pragma once

#include "actors/net/network.hpp"

namespace stagewise::cluster {

/// What a pipeline on workers is set up with. The last five are as in the public `Failover`.
struct ClusterOptions {
  std::vector<Address> workers;
  std::optional<Keys> keys;
  /// The name under which pipelines share their bound on bytes; or empty.
  std::string budget;
  /// For the stages on this machine.
  int threads = 1;
  /// Starts a `ChildWorker`, once the flags for its libraries and backends have been added.
  std::vector<std::string> child_command;

  bool may_fall_back = false;
  int tries = 1;
  Network::Duration silence{};
  Network::Duration patience{};
  /// Empty if nobody listens.
  std::function<void(const std::string&)> on_event;

  void notify(const std::string& event) const try {
    on_event ? on_event(event) : void();
  } catch (...) {
    return;  // A fault in telling of a loss must not add to it.
  }
};

}  // namespace stagewise::cluster
