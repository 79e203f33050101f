#include <cmath>
#include <random>

#include "tests/libpipeline/backends/cpu/tuned.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

/// Full trees of 15 nodes, with the first `kinds` of test. Thresholds are quarters from -1 to 1.
Attributes random_trees(std::int64_t trees, int kinds = 6) {
  constexpr std::array tests{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                             "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  std::mt19937 engine(1);
  const auto below = [&](int end) { return static_cast<std::int64_t>(engine() % end); };
  std::map<std::string, Integers> lists;
  std::vector<std::string> modes;
  std::vector<float> thresholds;
  std::vector<float> weights;
  for (std::int64_t at = 0; at < trees * 15; ++at) {
    const std::int64_t node = at % 15;
    modes.emplace_back(node < 7 ? tests[below(kinds)] : "LEAF");
    thresholds.push_back(static_cast<float>(below(9) - 4) / 4);
    lists["nodes_treeids"].push_back(at / 15);
    lists["nodes_nodeids"].push_back(node);
    lists["nodes_featureids"].push_back(below(5));
    lists["nodes_truenodeids"].push_back(2 * node + 1);
    lists["nodes_falsenodeids"].push_back(2 * node + 2);
    lists["nodes_missing_value_tracks_true"].push_back(below(2));
    if (node >= 7) {
      lists["target_treeids"].push_back(at / 15);
      lists["target_nodeids"].push_back(node);
      lists["target_ids"].push_back(below(3));
      weights.push_back(static_cast<float>(below(99)));
    }
  }
  Attributes all{{"n_targets", 3},
                 {"nodes_modes", modes},
                 {"nodes_values", thresholds},
                 {"target_weights", weights}};
  for (const auto& [name, list] : lists) {
    all.set(name, list);
  }
  return all;
}

/// Its features often equal a threshold, and some are `odd`.
Sketch forest_on(std::int64_t rows, const Attributes& trees, float odd = 0) {
  Tensor features = random_floats({rows, 5}, 1);
  for (float& value : features.values<float>()) {
    value = value > 0.8F ? odd : std::round(value * 8) / 8;
  }
  return single_operation("ai.onnx.ml.TreeEnsembleRegressor", {features}, trees);
}

TEST_CASE("trees with every kind of test, on ties and on what is not finite") {
  for (const float odd : {0.0F, std::nanf(""), infinity, -infinity}) {
    for (const std::int64_t rows : {1, 7, 600}) {
      const Sketch model = forest_on(rows, random_trees(21), odd);
      CHECK_EQ(implementations(model), "forest");
      check_tuned(model, {0, 0, 0});
      // Trees with only upper bounds have a walk of their own.
      check_tuned(forest_on(rows, random_trees(21, 2), odd), {0, 0, 0});
    }
  }
  check_all_ways(forest_on(7, random_trees(3)));
}

TEST_CASE("a malformed tree is refused before any row goes down it") {
  const auto refusal = [](const std::string& list, std::size_t place, std::int64_t value) {
    Attributes trees = random_trees(2);
    Integers changed = trees.integers(list);
    changed[place] = value;
    trees.set(list, changed);
    return error_of([&] { load_sketch(forest_on(1, trees)); });
  };
  CHECK_CONTAINS(refusal("nodes_truenodeids", 3, 1), "a tree has a cycle");
  CHECK_CONTAINS(refusal("nodes_falsenodeids", 16, 15), "tree 1 has no node 15");
  CHECK_CONTAINS(refusal("nodes_featureids", 0, 5), "it reads 6 features");
  CHECK_CONTAINS(refusal("target_ids", 0, 3), "target 3 is out of range");
}

}  // namespace
}  // namespace stagewise::test
