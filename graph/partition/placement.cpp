#include "graph/partition/placement.hpp"

#include <algorithm>
#include <set>

#include "graph/ops/registry.hpp"
#include "graph/partition/islands.hpp"

namespace stagewise {
namespace {

using Candidates = std::vector<const Backend*>;

/// The most particular first.
std::array<std::string, 4> keys_of(const Operation& operation) {
  return {operation.name, operation.domain + '.' + operation.type, operation.type, ""};
}

/// Calls `visit(operation, is_inside_a_body)`.
template <typename Visit>
void for_all_operations(const Graph& graph, const Visit& visit, bool is_inside = false) {
  for (const Operation& operation : graph.operations) {
    visit(operation, is_inside);
    for (const auto& [attribute, body] : operation.bodies()) {
      for_all_operations(*body, visit, true);
    }
  }
}

/// An operator's type need not occur, so that one set of pins serves many models.
void check_pins(const Graph& graph, const Preferences& preferences) {
  std::set<std::string> known{""};
  for (const RemovedOperation& operation : graph.removed) {
    known.insert({operation.name, operation.type});
  }
  std::set<std::string> inner;
  for_all_operations(graph, [&](const Operation& operation, bool is_inside) {
    const auto keys = keys_of(operation);
    (is_inside ? inner : known).insert(keys[0]);
    known.insert(keys.begin() + 1, keys.end());
  });
  for (const auto& [key, backend] : preferences.pins) {
    if (!known.contains(key) && !is_operator_type(key)) {
      fail("cannot place {}: {}", quote(key),
           inner.contains(key) ? "it is inside control flow, which runs on one backend as a whole"
                               : "no node has that name, and no operator that type");
    }
  }
}

/// What all the candidates decline.
class Leftovers {
 public:
  explicit Leftovers(const Candidates& candidates) : candidates_(candidates) {}

  /// It names the operations inside a body, where those are the cause.
  void add(const Graph& graph, const Operation& operation) {
    const Backend& last = *candidates_.back();
    if (const std::optional<std::string> reason = last.decline(graph, operation)) {
      ++by_reason_.try_emplace(*reason, Nodes{operation.name}).first->second.count;
      are_unknown_ = are_unknown_ || find_operator(operation) == nullptr;
    }
    for (const auto& [attribute, body] : operation.bodies()) {
      for (const Operation& inner : body->operations) {
        if (!last.traits().judges_bodies) {
          add(*body, inner);
        }
      }
    }
  }

  void require_none() const {
    if (by_reason_.empty()) {
      return;
    }
    std::string list;
    for (const auto& [reason, nodes] : by_reason_) {
      const std::string others =
          nodes.count > 1 ? fmt::format(" and {} more", nodes.count - 1) : "";
      list += fmt::format("\n  {}, in node {}{}", reason, quote(nodes.first), others);
    }
    fail("the {} backend does not support these operators:{}{}", candidates_.back()->name(), list,
         advice());
  }

 private:
  struct Nodes {
    std::string first;
    std::size_t count = 0;
  };

  std::string advice() const {
    const auto lacks = [&](std::string_view name) {
      return std::ranges::none_of(
          candidates_, [&](const Backend* one) { return one->name().starts_with(name); });
    };
    if (are_unknown_ && lacks("ort")) {
      return "\nONNX Runtime may have them: try --backend cpu,ort, or those backends on the module";
    }
    return !are_unknown_ && lacks("cpu")
               ? "\nTo run them on the CPU, end the list of backends in cpu"
               : "";
  }

  const Candidates& candidates_;
  std::map<std::string, Nodes> by_reason_;
  bool are_unknown_ = false;
};

class Chooser {
 public:
  Chooser(const Graph& graph, const Backends& backends, const Preferences& preferences)
      : graph_(graph), backends_(backends), pins_(preferences.pins) {
    for (const std::string& name : preferences.order) {
      candidates_.push_back(backend_called(backends, name).get());
    }
    if (candidates_.empty()) {
      std::ranges::transform(backends, std::back_inserter(candidates_),
                             [](const auto& backend) { return backend.get(); });
    }
  }

  Placed choose() && {
    Leftovers leftovers(candidates_);
    for (const Operation& operation : graph_.operations) {
      if (!pin(operation) && !prefer(operation)) {
        leftovers.add(graph_, operation);
      }
    }
    leftovers.require_none();
    if (const auto fallback = std::ranges::find(candidates_, backends_.back().get());
        fallback != candidates_.end() && fallback != candidates_.begin()) {
      return_small_islands(graph_, **fallback, placed_);
    }
    return std::move(placed_);
  }

 private:
  void add(const Backend& backend, std::string reason, bool is_pinned) {
    placed_.placement.add(&backend);
    placed_.reasons.add(std::move(reason));
    placed_.is_pinned.add(is_pinned);
  }

  bool pin(const Operation& operation) {
    if (pins_.empty() || candidates_.front()->claims(operation)) {
      return false;
    }
    const auto keys = keys_of(operation);
    const auto* const key =
        std::ranges::find_if(keys, [&](const std::string& one) { return pins_.contains(one); });
    if (key == keys.end()) {
      return false;
    }
    const Backend& backend = *backend_called(backends_, pins_.at(*key));
    if (const std::optional<std::string> reason = refusal(backend, graph_, operation)) {
      fail("{} is pinned to {}, which declines it: {}", operation.label(), backend.name(), *reason);
    }
    add(backend, key->empty() ? "its module is pinned" : "pinned as " + *key, true);
    return true;
  }

  bool prefer(const Operation& operation) {
    std::string refusals;
    for (const Backend* const backend : candidates_) {
      const std::optional<std::string> reason = refusal(*backend, graph_, operation);
      if (!reason) {
        const bool is_claimed = backend->claims(operation);
        add(*backend,
            is_claimed         ? "replaced"
            : refusals.empty() ? "first choice"
                               : refusals,
            is_claimed);
        return true;
      }
      if (!reason->empty()) {
        refusals +=
            fmt::format("{}{} declines {}", refusals.empty() ? "" : "; ", backend->name(), *reason);
      }
    }
    return false;
  }

  const Graph& graph_;
  const Backends& backends_;
  const std::map<std::string, std::string>& pins_;
  Candidates candidates_;
  Placed placed_;
};

}  // namespace

const std::shared_ptr<const Backend>& backend_called(const Backends& backends,
                                                     const std::string& name) {
  const auto found = std::ranges::find(backends, name, &Backend::name);
  if (found == backends.end()) {
    fail("it needs the backend {}, which is not available", quote(name));
  }
  return *found;
}

std::optional<std::string> refusal(const Backend& backend, const Graph& graph,
                                   const Operation& operation) {
  std::optional<std::string> reason = backend.decline(graph, operation);
  for (const auto& [attribute, body] : operation.bodies()) {
    for (const Operation& inner : body->operations) {
      reason = reason || backend.traits().judges_bodies ? reason : refusal(backend, *body, inner);
    }
  }
  return reason;
}

Placed place(const Graph& graph, const Backends& backends, const Preferences& preferences) {
  if (!preferences.pins.empty()) {
    check_pins(graph, preferences);
  }
  return Chooser(graph, backends, preferences).choose();
}

}  // namespace stagewise
