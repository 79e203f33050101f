#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <tuple>

/// What priorities mean for the order of a queue, and for a bound.
namespace stagewise {

/// A place in a queue. The lesser goes first: the higher priority, and of equals the lower number.
struct Rank {
  friend auto operator<=>(const Rank& one, const Rank& other) {
    return std::tie(other.priority, one.number) <=> std::tie(one.priority, other.number);
  }
  friend bool operator==(const Rank& one, const Rank& other) = default;

  int priority = 0;
  std::uint64_t number = 0;
};

/// How much of something bounded, such as places or bytes, each priority holds. Any thread may use
/// it, and priority 0 alone takes no lock.
class Holdings {
 public:
  /// A request disregards no more lower priorities than this. So however many there are, together
  /// they hold four times the bound at most.
  static constexpr int most_disregarded = 3;

  /// A negative amount gives back.
  void add(int priority, std::int64_t amount);

  /// What counts against a request of that priority: all, less what the lowest priorities below it
  /// hold.
  std::int64_t counted_for(int priority) const;

 private:
  std::atomic<std::int64_t> at_zero_ = 0;
  std::atomic<bool> has_others_ = false;
  mutable std::mutex mutex_;
  /// The other priorities that hold something, and their sum.
  std::map<int, std::int64_t> others_;
  std::int64_t in_others_ = 0;
};

}  // namespace stagewise
