// Nearest `Resize` on exact ties. The Python tests compare every mode with ONNX Runtime.

#include <algorithm>
#include <numeric>

#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

/// The source coordinate of an output position, as a numerator and a denominator.
std::pair<std::int64_t, std::int64_t> exact_source(const std::string& mapping, std::int64_t from,
                                                   std::int64_t to, std::int64_t position) {
  if (mapping == "asymmetric") {
    return {position * from, to};
  }
  if (mapping == "align_corners") {
    return {position * (from - 1), std::max<std::int64_t>(to - 1, 1)};
  }
  return {(2 * position + 1) * from - to, 2 * to};
}

TEST_CASE("nearest Resize breaks the ties of small sizes as exact arithmetic does") {
  for (const std::string mapping : {"half_pixel", "asymmetric", "align_corners"}) {
    for (const std::string rounding : {"round_prefer_floor", "round_prefer_ceil"}) {
      for (const auto& [from, to] : {std::pair(14, 19), {20, 6}, {4, 6}, {6, 4}, {7, 5}, {2, 3}}) {
        Integers ramp(from);
        std::iota(ramp.begin(), ramp.end(), 0);
        Integers expected;
        for (int position = 0; position < to; ++position) {
          const auto [above, below] = exact_source(mapping, from, to, position);
          const int tie = rounding == "round_prefer_floor" ? 1 : 0;
          expected.push_back(
              std::min<std::int64_t>((2 * above + below - tie) / (2 * below), from - 1));
        }
        INFO(mapping, " ", rounding, " ", ramp.size(), " to ", expected.size());
        CHECK_RIGHT(
            evaluate_one("Resize", {integers(ramp), {}, {}, integers({to})},
                         {{"coordinate_transformation_mode", mapping}, {"nearest_mode", rounding}}),
            integers(expected));
      }
    }
  }
}

}  // namespace
}  // namespace stagewise::test
