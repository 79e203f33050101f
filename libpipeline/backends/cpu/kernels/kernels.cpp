#include "libpipeline/backends/cpu/kernels/kernels.hpp"

// Each rule is a file in this folder that defines `match_NAME`, which is offered the first
// operation that no kernel has yet. The first rule that matches wins.
#define STAGEWISE_RULES(RULE) \
  RULE(depthwise)             \
  RULE(conv)                  \
  RULE(conv_transpose)        \
  RULE(recurrent)             \
  RULE(resize)                \
  RULE(grid_sample)           \
  RULE(int8)                  \
  RULE(block_product)         \
  RULE(byte_pointwise)        \
  RULE(byte_pool)             \
  RULE(quantise)              \
  RULE(paged_attention)       \
  RULE(attention)             \
  RULE(matmul)                \
  RULE(einsum)                \
  RULE(layer_norm)            \
  RULE(group_norm)            \
  RULE(softmax)               \
  RULE(rotary)                \
  RULE(cache_update)          \
  RULE(forest)                \
  RULE(pool)                  \
  RULE(reduce)                \
  RULE(pointwise)             \
  RULE(pad)                   \
  RULE(movement)              \
  RULE(plain)

namespace stagewise::cpu {

#define STAGEWISE_DECLARE(name) \
  std::optional<Match> match_##name(const GraphView& view, OperationIndex head);
STAGEWISE_RULES(STAGEWISE_DECLARE)

namespace {

Match first_match(const GraphView& view, OperationIndex head) {
#define STAGEWISE_LIST(name) std::pair(std::string_view(#name), &match_##name),
  for (const auto& [name, rule] : {STAGEWISE_RULES(STAGEWISE_LIST)}) {
    if (std::optional<Match> match = rule(view, head)) {
      match->rule = name;
      return std::move(*match);
    }
  }
  fail("internal error: no kernel takes it");
}

}  // namespace

Match ready_match(std::vector<OperationIndex> operations, Kernel kernel) {
  return {std::move(operations), [kernel = std::move(kernel)](Packing&) { return kernel; }};
}

std::vector<Match> match_kernels(const Graph& graph, const ShapeFlow& flow) {
  GraphView view(graph, flow);
  return share_out(view, [&](OperationIndex head) { return first_match(view, head); });
}

}  // namespace stagewise::cpu
