#pragma once

#include "actors/net/network.hpp"
#include "actors/wire/messages.hpp"

namespace stagewise::cluster {

/// Collects deliveries for other machines. Those of one request that follow each other on a link
/// go in one message, in which a tensor for several stages travels once.
class Courier {
 public:
  explicit Courier(Network& network) : network_(network) {}

  /// `recorder` is the serial number of the coordinator's, if the job has one.
  void add(LinkId link, Delivery delivery, std::uint64_t recorder);
  void flush();
  void discard() { open_.clear(); }

 private:
  Network& network_;
  std::map<LinkId, Values> open_;
};

}  // namespace stagewise::cluster
