#pragma once

#include "graph/ops/reals.hpp"
#include "graph/ops/scores.hpp"

/// Ensembles of decision trees, in one form for all opsets.
namespace stagewise {

/// The attributes of a `TreeEnsembleRegressor` or a `TreeEnsemble`, checked: every index is in
/// range, and every path ends in a leaf.
struct Forest {
  /// In the order of `TreeEnsemble`'s numbers.
  enum class Test : std::uint8_t { AtMost, Less, AtLeast, Greater, Equal, Unequal, Member, Leaf };
  enum class Aggregate : std::uint8_t { Average, Sum, Min, Max };

  struct Node {
    Test test = Test::Leaf;
    /// Whether a feature that is NaN passes the test.
    bool passes_missing = false;
    std::uint32_t feature = 0;
    double threshold = 0;
    std::uint32_t if_true = 0;
    std::uint32_t if_false = 0;
    /// A leaf's part of `weights`, or a test's part of `members`.
    std::uint32_t first = 0;
    std::uint32_t count = 0;
  };

  struct Weight {
    std::uint32_t target;
    double value;
  };

  explicit Forest(const Attributes& attributes);

  const Node& leaf_for(std::uint32_t root, const double* row) const;
  /// In place, from what the trees together gave for one row to its result.
  void finish(std::span<double> scores) const;

  std::vector<Node> nodes;
  std::vector<std::uint32_t> roots;
  std::vector<Weight> weights;
  Reals members;
  /// How many it reads.
  std::int64_t features = 0;
  std::int64_t targets;
  /// Empty, or one for each target.
  Reals base_values;
  Aggregate aggregate = Aggregate::Sum;
  ScoreTransform transform;
};

}  // namespace stagewise
