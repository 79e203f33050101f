#include "actors/net/resolver.hpp"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "graph/base/error.hpp"

namespace stagewise::cluster {

std::vector<Address> resolve(const Address& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error = getaddrinfo(name.host.c_str(), nullptr, &hints, &first);
  if (error == EAI_NONAME || error == EAI_NODATA) {
    fail("there is no host of that name");
  }
  if (error != 0) {
    fail("there is no host of that name to be found now: {}", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::set<std::string> hosts;
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(found->ai_addr, found->ai_addrlen, text.data(), text.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      const std::string host = text.data();
      hosts.insert(host.substr(0, host.find('%')));  // A scope means nothing to other machines.
    }
  }
  std::vector<Address> addresses;
  addresses.reserve(hosts.size());
  for (const std::string& host : hosts) {
    addresses.push_back({host, name.port});
  }
  return addresses;
}

std::vector<Address> of_one_family(std::vector<Address> addresses) {
  const auto is_ipv6 = [](const Address& one) { return one.host.find(':') != std::string::npos; };
  if (!std::ranges::all_of(addresses, is_ipv6)) {
    std::erase_if(addresses, is_ipv6);
  }
  return addresses;
}

}  // namespace stagewise::cluster
