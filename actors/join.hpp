#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "graph/value.hpp"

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

struct Arrival {
  std::size_t port;
  Value value;
};

/// Holds the values of each ticket until every port has one.
class Join {
 public:
  explicit Join(std::size_t ports) : ports_(ports) {}

  /// The ticket's values by port, once `arrivals` completes them.
  std::optional<std::vector<Value>> add(const Ticket& ticket, std::vector<Arrival> arrivals);

  bool is_waiting_for(const Ticket& ticket) const { return partial_.contains(ticket); }

  /// How many tickets still lack a value.
  std::size_t waiting() const { return partial_.size(); }

 private:
  struct Partial {
    std::vector<Value> values;
    std::size_t missing;
  };

  std::size_t ports_;
  std::map<Ticket, Partial> partial_;
};

}  // namespace stagewise
