#pragma once

#include <functional>
#include <string>
#include <vector>

/// The one dependency analysis, on Boost.Graph. Ordering operations, stages and modules, pruning,
/// and finding what some outputs need are all uses of it.
namespace stagewise {

/// Which of a number of things needs which. Each is known by its position.
struct Dependencies {
  /// All that the goals need, and the goals, each after those that it needs. The search is depth
  /// first, which keeps each branch together and a value's producer close to its first reader. A
  /// cycle is an error that gives its path, for which `name` is called.
  std::vector<std::size_t> order_for(const std::vector<std::size_t>& goals,
                                     const std::function<std::string(std::size_t)>& name) const;

  std::size_t count = 0;
  /// In each pair, the first needs the second.
  std::vector<std::pair<std::size_t, std::size_t>> needs;
};

}  // namespace stagewise
