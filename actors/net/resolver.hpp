#pragma once

#include <functional>
#include <vector>

#include "actors/net/address.hpp"

/// Looking up the names of workers, for coordinators and for `stagewise status`.
namespace stagewise::cluster {

/// Gives a name's numeric addresses, each once and with its port, or throws. It may block for long.
using Resolve = std::function<std::vector<Address>(const Address& name)>;

/// Asks the system's resolver.
std::vector<Address> resolve(const Address& name);

/// Those of a name's addresses that stand for a worker each: the IPv4 ones, or else the IPv6 ones.
/// A machine that has both kinds then counts once.
std::vector<Address> of_one_family(std::vector<Address> addresses);

}  // namespace stagewise::cluster
