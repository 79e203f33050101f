#pragma once

#include "actors/net/network.hpp"

namespace stagewise::cluster {

/// What a pipeline on workers is set up with. The last five are as in the public `Failover`.
struct ClusterOptions {
  std::vector<Address> workers;
  std::optional<Keys> keys;
  /// For the stages on this machine.
  int threads = 1;
  /// Starts a `ChildWorker`, once the flags for its libraries and backends have been added.
  std::vector<std::string> child_command;

  bool may_fall_back = false;
  int tries = 1;
  Network::Duration silence{};
  Network::Duration patience{};
  std::function<void(const std::string&)> notify;
};

}  // namespace stagewise::cluster
