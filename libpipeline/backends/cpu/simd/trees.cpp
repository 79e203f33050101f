#include "libpipeline/backends/cpu/simd/trees.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/trees.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t vectors = 4;

HWY_FLATTEN void find_leaves(const FlatNode* nodes, std::uint32_t root,
                             std::span<const std::uint32_t> tests, const float* columns,
                             std::int32_t* leaves) {
  const hn::RebindToSigned<Floats> integers;
  const auto number = [](std::uint32_t node)
                          HWY_ATTR { return splat_word(static_cast<std::int32_t>(node)); };
  std::array<Words, vectors> places{number(root), number(root), number(root), number(root)};
  for (const std::uint32_t test : tests) {
    const FlatNode node = nodes[test];
    const float* const column = columns + std::int64_t{node.feature} * vectors * lanes;
    STAGEWISE_UNROLLED
    for (std::int64_t v = 0; v < vectors; ++v) {
      const Vector x = load(column + v * lanes);
      // NaN fails every comparison.
      const auto is_within = node.holds_missing != 0
                                 ? hn::Or(hn::IsNaN(x), hn::And(hn::Ge(x, splat(node.low)),
                                                                hn::Le(x, splat(node.high))))
                                 : hn::And(hn::Ge(x, splat(node.low)), hn::Le(x, splat(node.high)));
      const Words next = hn::IfThenElse(hn::RebindMask(integers, is_within), number(node.next[1]),
                                        number(node.next[0]));
      places[v] = hn::IfThenElse(hn::Eq(places[v], number(test)), next, places[v]);
    }
  }
  STAGEWISE_UNROLLED
  for (std::int64_t v = 0; v < vectors; ++v) {
    hn::StoreU(places[v], integers, leaves + v * lanes);
  }
}

TreeRoutines routines() {
  return {lanes, vectors * lanes, find_leaves};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(tree_routines)
