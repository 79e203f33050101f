#pragma once

#include "graph/error.hpp"
#include "graph/limits.hpp"
#include "graph/plan/planner.hpp"

/// Checks on the numbers that users choose.
namespace stagewise {

inline void check_option(std::string_view option, int value, int most) {
  if (value < 0 || value > most) {
    fail("{} is {}, but must be from 1 to {}, or 0 for the default", option, value, most);
  }
}

inline CutOptions cut_options(int stages, const std::vector<std::string>& cuts) {
  check_option("stages", stages, limits::stages);
  return {static_cast<std::size_t>(stages), cuts};
}

}  // namespace stagewise
