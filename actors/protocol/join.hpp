#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "actors/request/budget.hpp"

namespace stagewise {

/// Says which values belong together.
struct Ticket {
  std::uint64_t request = 0;
  /// Keeps the values of a replay apart from those of the run before.
  std::uint32_t attempt = 0;
  /// The item's number in each fan-out that it is inside, outermost first.
  std::vector<std::uint32_t> item;

  friend auto operator<=>(const Ticket&, const Ticket&) = default;
};

struct PortValue {
  std::size_t port = 0;
  Value value;
  /// Shared by all that came out of one run.
  Charge charge;
};

/// Moves the values out, and leaves the charges.
std::vector<Value> take_values(std::vector<PortValue>& arrivals);

/// Holds the values of each ticket until every port has one.
class Join {
 public:
  explicit Join(std::size_t ports) : ports_(ports) {}

  /// All that has arrived for the ticket, in the order of the ports, once `arrivals` completes it.
  std::optional<std::vector<PortValue>> add(const Ticket& ticket, std::vector<PortValue> arrivals);

  bool is_waiting_for(const Ticket& ticket) const { return partial_.contains(ticket); }

  /// How many tickets still lack a value.
  std::size_t waiting() const { return partial_.size(); }

 private:
  std::size_t ports_;
  std::map<Ticket, std::vector<PortValue>> partial_;
};

}  // namespace stagewise
