#pragma once

#include <cstdint>
#include <optional>
#include <set>

namespace stagewise {

/// Requests that wait for their turn. Each lane goes by the requests' numbers, and on its own.
template <typename Lane>
class Turns {
 public:
  void add(const Lane& lane, std::uint64_t request) { waiting_.emplace(lane, request); }
  /// False if it was not waiting.
  bool remove(const Lane& lane, std::uint64_t request) {
    return waiting_.erase({lane, request}) > 0;
  }

  std::optional<std::uint64_t> first(const Lane& lane) const {
    const auto found = waiting_.lower_bound({lane, 0});
    return found != waiting_.end() && found->first == lane ? std::optional(found->second)
                                                           : std::nullopt;
  }

 private:
  std::set<std::pair<Lane, std::uint64_t>> waiting_;
};

}  // namespace stagewise
