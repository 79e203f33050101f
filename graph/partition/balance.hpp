#pragma once

#include <cstddef>
#include <vector>

/// Dividing a row of costs into even parts, for the cuts.
namespace stagewise {

/// One of a row of things that a cut may not divide.
struct Unit {
  double cost = 0;
  /// What would cross a cut just after it.
  double bytes_after = 0;
  bool must_cut_after = false;
};

/// How much slower than the best possible the slowest part may be, for cuts where less crosses.
inline constexpr double balance_slack = 1.05;

/// Divides the row into `parts` runs (more if cuts are forced, fewer if there are too few units)
/// and returns the run of each unit. Of the divisions whose dearest run is within the slack of the
/// cheapest possible, it is the one with the fewest bytes across its cuts.
std::vector<std::size_t> balance(const std::vector<Unit>& units, std::size_t parts);

}  // namespace stagewise
