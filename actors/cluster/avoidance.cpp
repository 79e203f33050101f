#include "actors/cluster/avoidance.hpp"

#include <algorithm>

namespace stagewise::cluster {

std::chrono::seconds Avoidance::avoid(HostIndex host, Time now) {
  constexpr std::chrono::seconds shortest{10};
  constexpr std::chrono::seconds longest{640};
  Term& term = terms_[host];
  const bool is_relapse = term.length.count() > 0 && now < term.end + term.length;
  term.length = is_relapse ? std::min(2 * term.length, longest) : shortest;
  term.end = now + term.length;
  return term.length;
}

std::set<HostIndex> Avoidance::avoided(Time now) const {
  std::set<HostIndex> hosts;
  for (const auto& [host, term] : terms_) {
    if (now < term.end) {
      hosts.insert(host);
    }
  }
  return hosts;
}

}  // namespace stagewise::cluster
