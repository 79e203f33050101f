#include "actors/request/topology.hpp"

#include <algorithm>

#include "graph/plan/order.hpp"

namespace stagewise {

Topology::Topology(Plan whole, std::size_t window)
    : plan(std::move(whole)),
      item_window(window),
      order(order_subgraphs(plan)),
      aliases(find_aliases(plan)),
      has_ordered_stage(std::ranges::any_of(
          plan.subgraphs, [](const Subgraph& stage) { return stage.scheduling.in_order; })),
      meters(plan.subgraphs.size()) {
  for (const auto& [name, ports] : plan.inputs) {
    if (std::ranges::count(plan.states, name, &State::name) == 0) {
      inputs.push_back(name);
    }
  }
}

}  // namespace stagewise
