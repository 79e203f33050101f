#pragma once

#include <map>
#include <optional>
#include <vector>

#include "actors/request/request.hpp"

/// Waiting until a stage, or the coordinator, has all the values of a ticket.
namespace stagewise {

/// Moves the values out, and leaves the charges.
std::vector<Value> take_values(std::vector<PortValue>& arrived);

/// Holds the values of each ticket until every port has one.
class Join {
 public:
  explicit Join(std::size_t ports) : ports_(ports) {}

  /// All that has arrived for the ticket, in the order of the ports, once `arrived` completes it.
  std::optional<std::vector<PortValue>> add(const Ticket& ticket, std::vector<PortValue> arrived);

  bool is_waiting_for(const Ticket& ticket) const { return partial_.contains(ticket); }

  /// How many tickets still lack a value.
  std::size_t waiting() const { return partial_.size(); }

 private:
  std::size_t ports_;
  std::map<Ticket, std::vector<PortValue>> partial_;
};

}  // namespace stagewise
