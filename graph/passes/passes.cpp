#include "graph/passes/passes.hpp"

namespace stagewise {

std::vector<Pass> all_passes(const Fallback& fallback) {
  return {
      prune,
      use_block_weights,
      use_integer_products,
      [fallback](Graph& graph) { fold_constants(graph, fallback); },
      prune,
      keep_integers,
      order_around_breaks,
  };
}

void simplify(Graph& graph, const Fallback& fallback) {
  for (const Pass& pass : all_passes(fallback)) {
    pass(graph);
  }
}

}  // namespace stagewise
