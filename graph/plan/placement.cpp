#include "graph/plan/placement.hpp"

#include <algorithm>

#include "graph/error.hpp"

namespace stagewise {
namespace {

struct Declined {
  std::string first_node;
  std::size_t count = 0;
};

using Reasons = std::map<std::string, Declined>;

Placement try_to_place(const Graph& graph, const Backends& backends, Reasons& reasons) {
  Placement placement;
  for (const Operation& operation : graph.operations) {
    const auto chosen = std::ranges::find_if(
        backends, [&](const auto& backend) { return !backend->decline(graph, operation); });
    placement.add(chosen != backends.end() ? chosen->get() : nullptr);
    if (chosen == backends.end()) {
      const std::string reason = backends.back()->decline(graph, operation).value();
      ++reasons.try_emplace(reason, Declined{operation.name}).first->second.count;
    }
    for (const auto& [attribute, body] : operation.bodies()) {
      try_to_place(*body, backends, reasons);
    }
  }
  return placement;
}

}  // namespace

Placement place(const Graph& graph, const Backends& backends) {
  Reasons reasons;
  Placement placement = try_to_place(graph, backends, reasons);
  if (reasons.empty()) {
    return placement;
  }
  std::string list;
  for (const auto& [reason, declined] : reasons) {
    const std::string others =
        declined.count > 1 ? fmt::format(" and {} more", declined.count - 1) : "";
    list += fmt::format("\n  {}, in node {}{}", reason, quote(declined.first_node), others);
  }
  fail("the {} backend does not support these operators:{}", backends.back()->name(), list);
}

}  // namespace stagewise
