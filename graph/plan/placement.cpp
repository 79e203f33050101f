#include "graph/plan/placement.hpp"

#include "graph/error.hpp"

namespace stagewise {
namespace {

struct Declined {
  std::string first_node;
  std::size_t count = 0;
};

void collect(const Graph& graph, const Backend& backend, std::map<std::string, Declined>& reasons) {
  for (const Operation& operation : graph.operations) {
    if (const auto reason = backend.decline(graph, operation)) {
      ++reasons.try_emplace(*reason, Declined{operation.name}).first->second.count;
    }
    for (const auto& [name, attribute] : operation.attributes.all()) {
      if (const auto* const body = std::get_if<std::shared_ptr<const Graph>>(&attribute)) {
        collect(**body, backend, reasons);
      }
    }
  }
}

}  // namespace

void require_support(const Graph& graph, const Backend& backend) {
  std::map<std::string, Declined> reasons;
  collect(graph, backend, reasons);
  if (reasons.empty()) {
    return;
  }
  std::string list;
  for (const auto& [reason, declined] : reasons) {
    const std::string others =
        declined.count > 1 ? fmt::format(" and {} more", declined.count - 1) : "";
    list += fmt::format("\n  {}, in node {}{}", reason, quote(declined.first_node), others);
  }
  fail("the {} backend does not support these operators:{}", backend.name(), list);
}

}  // namespace stagewise
