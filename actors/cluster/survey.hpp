#pragma once

#include "actors/net/network.hpp"
#include "actors/wire/messages.hpp"

/// Asking workers how they are, for `stagewise status`.
namespace stagewise::cluster {

struct Surveyed {
  Address address;
  /// Absent if the worker gave none, and then `problem` says why.
  std::optional<Status> status;
  std::string problem;
  /// The version of the protocol that was agreed on.
  std::uint32_t protocol = 0;
  /// The processor time that it used during the survey, as a share of that of its threads.
  double load = 0;
};

/// Asks all at once, twice in half a second, and takes no pipeline's place. A name with several
/// addresses stands for a worker at each. One that takes longer than `silence` has not answered.
std::vector<Surveyed> survey(const std::vector<Address>& entries, const std::optional<Keys>& keys,
                             Network::Duration silence);

}  // namespace stagewise::cluster
