#include "libpipeline/backends/cuda/kernels/kernels.hpp"

#include <algorithm>

// Each rule defines `match_NAME` in a file of this folder. The first that matches wins.
#define STAGEWISE_RULES(RULE) \
  RULE(depthwise)             \
  RULE(pool)                  \
  RULE(cudnn)                 \
  RULE(attention)             \
  RULE(siblings)              \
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
    if (auto match = rule(view, head)) {
      match->rule = name;
      return match;
    }
  }
  return std::nullopt;
}

}  // namespace

bool has_kernel(const Graph& graph) {
  const GraphView view(graph, ShapeFlow(graph));
  const OperationIndex only(0);
  return within(view.operation(only), [&] { return first_match(view, only).has_value(); });
}

std::vector<Match> match_kernels(const Graph& graph) {
  GraphView view(graph, ShapeFlow(graph));
  for (const OperationIndex index : graph.operations.indices()) {
    if (follows_shapes(graph, graph.operations[index])) {
      view.take(index);
    }
  }
  return share_out(view, [&](OperationIndex head) {
    std::optional<Match> match = first_match(view, head);
    if (!match) {
      fail("the cuda backend has no kernel for it");
    }
    return std::move(*match);
  });
}

}  // namespace stagewise::cuda
