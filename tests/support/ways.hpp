#pragma once

#include <stagewise/pipeline.hpp>

#include "tests/support/sketch.hpp"

namespace stagewise::test {

/// Whole and cut, on actors and linearly, on one thread and on several, and on two workers.
std::vector<Options> all_ways();

std::string describe(const Options& way);

/// Saves the model and checks that every way gives the plain evaluation's results for `requests`
/// (by default the sketch's own), which are all in flight together.
void check_ways(const Sketch& model, std::vector<Tensors> requests,
                const std::vector<Options>& ways);

inline void check_all_ways(const Sketch& model, std::vector<Tensors> requests = {}) {
  check_ways(model, std::move(requests), all_ways());
}

}  // namespace stagewise::test
