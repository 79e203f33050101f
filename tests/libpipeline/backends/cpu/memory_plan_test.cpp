#include "libpipeline/backends/memory_plan.hpp"

#include "graph/tensor/memory.hpp"
#include "tests/support/properties.hpp"

namespace stagewise::cpu {
namespace {

TEST_CASE("buffers that are alive together never overlap") {
  test::check_property(300, [](const std::vector<std::array<std::uint8_t, 3>>& draws) {
    std::vector<Lifetime> buffers;
    std::size_t kernel = 0;
    for (const auto& draw : draws) {
      kernel += draw[0] % 2;
      buffers.push_back({std::size_t{draw[1]} * 13, kernel, kernel + draw[2] % 8});
    }
    const MemoryPlan plan = plan_memory(buffers);
    const auto end_of = [&](std::size_t buffer) {
      return plan.offsets[buffer] + buffers[buffer].bytes;
    };
    for (std::size_t later = 0; later < buffers.size(); ++later) {
      RC_ASSERT(plan.offsets[later] % memory_alignment == 0U);
      RC_ASSERT(end_of(later) <= plan.bytes);
      for (std::size_t earlier = 0; earlier < later; ++earlier) {
        const bool apart =
            end_of(earlier) <= plan.offsets[later] || end_of(later) <= plan.offsets[earlier];
        RC_ASSERT(apart || buffers[earlier].last < buffers[later].first);
      }
    }
  });
}

TEST_CASE("a chain of any length needs room for two buffers") {
  std::vector<Lifetime> chain;
  chain.reserve(100);
  for (std::size_t kernel = 0; kernel < 100; ++kernel) {
    chain.push_back({1000, kernel, kernel + 1});
  }
  CHECK_EQ(plan_memory(chain).bytes, 2048);
}

}  // namespace
}  // namespace stagewise::cpu
