#pragma once

#include "actors/protocol/routing.hpp"

/// The two ends of a fan-out.
namespace stagewise {

/// Releases the items of each run under a window, which credits from the gathers move on.
class ItemWindow {
 public:
  ItemWindow(const Subgraph& fan_out, std::size_t window);

  /// Sends the count on, and the first items.
  void open(const Ticket& ticket, std::vector<Value> outputs, Charge charge, const Send& send);
  void credit(const Ticket& ticket, const Send& send);

 private:
  struct Round {
    Ticket ticket;
    std::vector<Value> outputs;
    Charge charge;
    std::size_t count = 0;
    std::size_t released = 0;
    std::size_t credits = 0;
  };
  using Rounds = std::map<Ticket, Round>;

  void release(Rounds::iterator entry, const Send& send);

  std::size_t window_;
  std::size_t gathers_;
  Routes count_routes_;
  Routes item_routes_;
  /// Those with items still to release.
  Rounds rounds_;
};

/// Collects the items of each fan-out run, in whatever order they and their count arrive.
class ItemCollector {
 public:
  ItemCollector(const Plan& plan, SubgraphIndex gather);

  /// The inputs of the gather's program once they are complete: the count, and for each other port
  /// the items in order, less those that were skipped. The ticket becomes that of the whole.
  std::optional<std::vector<PortValue>> add(Ticket& ticket, std::vector<PortValue> arrived,
                                            const Send& send);

 private:
  struct Round {
    std::optional<Value> count;
    std::map<std::uint32_t, std::vector<PortValue>> items;
  };

  std::vector<PortValue> assemble(Round round) const;

  SubgraphIndex fan_out_;
  std::size_t ports_;
  Join join_;
  std::map<Ticket, Round> rounds_;
};

}  // namespace stagewise
