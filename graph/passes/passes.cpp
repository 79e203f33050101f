#include "graph/passes/passes.hpp"

#include <array>

namespace stagewise {

std::span<const Pass> all_passes() {
  static constexpr auto passes = std::to_array<Pass>({
      prune,
      use_integer_products,
      fold_constants,
      prune,
      order_around_breaks,
  });
  return passes;
}

void simplify(Graph& graph) {
  for (const Pass pass : all_passes()) {
    pass(graph);
  }
}

}  // namespace stagewise
