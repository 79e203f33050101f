#include "libpipeline/backends/cuda/kernels/kernels.hpp"

#include <algorithm>

// Each rule defines `match_NAME` in a file of this folder. The first that matches wins.
#define STAGEWISE_RULES(RULE) \
  RULE(depthwise)             \
  RULE(pool)                  \
  RULE(cudnn)                 \
  RULE(attention)             \
  RULE(cublas)                \
  RULE(layer_norm)            \
  RULE(softmax)               \
  RULE(reduce)                \
  RULE(pointwise)             \
  RULE(movement)

namespace stagewise::cuda {

#define STAGEWISE_DECLARE(name) \
  std::optional<Match> match_##name(const GraphView& view, OperationIndex head);
STAGEWISE_RULES(STAGEWISE_DECLARE)

namespace {

std::optional<Match> first_match(const GraphView& view, OperationIndex head) {
#define STAGEWISE_LIST(name) std::pair(std::string_view(#name), &match_##name),
  for (const auto& [name, rule] : {STAGEWISE_RULES(STAGEWISE_LIST)}) {
    if (auto match = with_context([&] { return view.operation(head).label() + ": "; },
                                  [&, find = rule] { return find(view, head); })) {
      match->rule = name;
      return match;
    }
  }
  return std::nullopt;
}

}  // namespace

bool has_kernel(const Graph& graph) {
  return first_match(GraphView(graph, ShapeFlow(graph)), OperationIndex(0)).has_value();
}

std::vector<Match> match_kernels(const Graph& graph) {
  GraphView view(graph, ShapeFlow(graph));
  for (const OperationIndex index : graph.operations.indices()) {
    if (follows_shapes(graph, graph.operations[index])) {
      view.take(index);
    }
  }
  std::vector<Match> matches;
  for (const OperationIndex head : graph.operations.indices()) {
    if (view.is_free(head)) {
      std::optional<Match> match = first_match(view, head);
      if (!match) {
        fail("{}: the cuda backend has no kernel for it", graph.operations[head].label());
      }
      std::ranges::for_each(match->operations, [&](OperationIndex taken) { view.take(taken); });
      matches.push_back(std::move(*match));
    }
  }
  std::ranges::sort(matches, {}, [](const Match& match) { return match.operations.back(); });
  return matches;
}

}  // namespace stagewise::cuda
