// TreeEnsembleRegressor and TreeEnsemble. A TreeEnsembleClassifier is expanded into the first.

#include "graph/ops/forest.hpp"

#include <algorithm>
#include <map>

namespace stagewise {
namespace {

using Test = Forest::Test;

/// A list of the attributes that has an entry for each node, or for each weight.
template <typename List>
List column(List values, std::size_t count, std::string_view name) {
  if (values.size() != count) {
    fail("{} has {} entries, but must have {}", name, values.size(), count);
  }
  return values;
}

std::uint32_t index_below(std::int64_t index, std::int64_t end, std::string_view what) {
  if (index < 0 || index >= end) {
    fail("{} {} is out of range", what, index);
  }
  return static_cast<std::uint32_t>(index);
}

/// The parts of each node that all opsets list alike.
void read_tests(Forest& forest, const Attributes& attributes, const std::vector<Test>& tests,
                const std::string& thresholds_name) {
  const std::size_t count = tests.size();
  const auto features = column(attributes.integers("nodes_featureids"), count, "nodes_featureids");
  const auto thresholds = column(attributes.reals(thresholds_name), count, thresholds_name);
  Integers missing = attributes.integers("nodes_missing_value_tracks_true");
  missing.resize(count);
  for (std::size_t at = 0; at < count; ++at) {
    const auto feature =
        tests[at] == Test::Leaf ? 0 : index_below(features[at], 1 << 30, "feature");
    forest.nodes.push_back({tests[at], missing[at] != 0, feature, thresholds[at]});
    forest.features = std::max<std::int64_t>(forest.features, feature + 1);
  }
}

Test test_called(const std::string& word) {
  constexpr std::array words{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                             "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* const found = std::ranges::find(words, word);
  if (found == words.end() && word != "LEAF") {
    fail("the mode {} of a node is not supported", quote(word));
  }
  return word == "LEAF" ? Test::Leaf : static_cast<Test>(found - words.begin());
}

/// Before opset 5, a node is known by the number of its tree and its number there.
void read_numbered(Forest& forest, const Attributes& attributes) {
  read_tests(forest, attributes, mapped(attributes.texts("nodes_modes"), test_called),
             "nodes_values");
  const auto list = [&](const char* name, std::size_t count) {
    return column(attributes.integers(name), count, name);
  };
  const std::size_t count = forest.nodes.size();
  const Integers trees = list("nodes_treeids", count);
  const Integers numbers = list("nodes_nodeids", count);
  std::vector<std::array<std::int64_t, 3>> places(count);
  for (std::size_t at = 0; at < count; ++at) {
    places[at] = {trees[at], numbers[at], static_cast<std::int64_t>(at)};
  }
  std::ranges::sort(places);
  const auto place_of = [&](std::int64_t tree, std::int64_t number) {
    const auto found =
        std::ranges::lower_bound(places, std::array<std::int64_t, 3>{tree, number, 0});
    if (found == places.end() || (*found)[0] != tree || (*found)[1] != number) {
      fail("tree {} has no node {}", tree, number);
    }
    return static_cast<std::uint32_t>((*found)[2]);
  };
  const Integers if_true = list("nodes_truenodeids", count);
  const Integers if_false = list("nodes_falsenodeids", count);
  std::vector<bool> is_child(count);
  for (std::size_t at = 0; at < count; ++at) {
    if (Forest::Node& node = forest.nodes[at]; node.test != Test::Leaf) {
      is_child[node.if_true = place_of(trees[at], if_true[at])] = true;
      is_child[node.if_false = place_of(trees[at], if_false[at])] = true;
    }
  }
  // Converters leave nodes that nothing leads to, so a tree's root is the first such.
  std::map<std::int64_t, bool> has_root;
  for (std::uint32_t at = 0; at < count; ++at) {
    if (bool& is_found = has_root[trees[at]]; !is_found && !is_child[at]) {
      is_found = true;
      forest.roots.push_back(at);
    }
  }
  if (forest.roots.size() != has_root.size()) {
    fail("a tree has no root");
  }
  const Reals values = attributes.reals("target_weights");
  const Integers owners = list("target_treeids", values.size());
  const Integers leaves = list("target_nodeids", values.size());
  const Integers targets = list("target_ids", values.size());
  std::vector<std::pair<std::uint32_t, std::size_t>> by_leaf(values.size());
  for (std::size_t at = 0; at < values.size(); ++at) {
    by_leaf[at] = {place_of(owners[at], leaves[at]), at};
  }
  std::ranges::sort(by_leaf);
  for (const auto& [place, at] : by_leaf) {
    Forest::Node& leaf = forest.nodes[place];
    leaf.first = leaf.count++ == 0 ? forest.weights.size() : leaf.first;
    forest.weights.push_back({index_below(targets[at], forest.targets, "target"), values[at]});
  }
  const std::string_view word =
      attributes.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  using enum Forest::Aggregate;
  forest.aggregate = word == "SUM" ? Sum : word == "AVERAGE" ? Average : word == "MIN" ? Min : Max;
}

/// From opset 5 on, tests and leaves are two lists, and a leaf has one weight.
void read_indexed(Forest& forest, const Attributes& attributes) {
  const auto test_numbered = [](double number) {
    if (std::isnan(number) || number < 0 || number > static_cast<double>(Test::Member)) {
      fail("mode {} is out of range", number);
    }
    return static_cast<Test>(std::lround(number));
  };
  read_tests(forest, attributes, mapped(attributes.reals("nodes_modes"), test_numbered),
             "nodes_splits");
  const std::int64_t tests = std::ssize(forest.nodes);
  const Reals values = attributes.reals("leaf_weights");
  const auto children = [&](const char* places_name, const char* flags_name) {
    const Integers are_leaves = column(attributes.integers(flags_name), tests, flags_name);
    auto is_leaf = are_leaves.begin();
    return mapped<std::uint32_t>(
        column(attributes.integers(places_name), tests, places_name), [&](auto place) {
          return *is_leaf++ != 0 ? tests + index_below(place, std::ssize(values), "leaf")
                                 : index_below(place, tests, "node");
        });
  };
  const auto if_true = children("nodes_truenodeids", "nodes_trueleafs");
  const auto if_false = children("nodes_falsenodeids", "nodes_falseleafs");
  // NaN ends each set of members.
  forest.members = attributes.reals("membership_values");
  auto next = forest.members.begin();
  for (std::int64_t at = 0; at < tests; ++at) {
    Forest::Node& node = forest.nodes[at];
    node.if_true = if_true[at];
    node.if_false = if_false[at];
    if (node.test == Test::Member) {
      const auto end =
          std::find_if(next, forest.members.end(), [](double one) { return std::isnan(one); });
      node.first = next - forest.members.begin();
      node.count = end - next;
      next = end == forest.members.end() ? end : end + 1;
    }
  }
  const Integers targets =
      column(attributes.integers("leaf_targetids"), values.size(), "leaf_targetids");
  for (std::uint32_t leaf = 0; leaf < values.size(); ++leaf) {
    forest.nodes.push_back({.first = leaf, .count = 1});
    forest.weights.push_back({index_below(targets[leaf], forest.targets, "target"), values[leaf]});
  }
  forest.roots = mapped(attributes.integers("tree_roots"),
                        [&](std::int64_t root) { return index_below(root, tests, "node"); });
  forest.aggregate = static_cast<Forest::Aggregate>(
      index_below(attributes.integer("aggregate_function", 1), 4, "aggregate_function"));
}

/// Takes away nodes that nothing leads to until none is left. Branches may share a node.
void require_no_cycle(const std::vector<Forest::Node>& nodes) {
  std::vector<std::uint32_t> parents(nodes.size());
  for (const Forest::Node& node : nodes) {
    parents[node.if_true] += node.test != Test::Leaf ? 1 : 0;
    parents[node.if_false] += node.test != Test::Leaf ? 1 : 0;
  }
  std::vector<std::uint32_t> taken;
  for (std::uint32_t at = 0; at < nodes.size(); ++at) {
    taken.insert(taken.end(), parents[at] == 0 ? 1 : 0, at);
  }
  for (std::size_t next = 0; next < taken.size(); ++next) {
    const Forest::Node& node = nodes[taken[next]];
    for (const std::uint32_t child : {node.if_true, node.if_false}) {
      taken.insert(taken.end(), node.test != Test::Leaf && --parents[child] == 0 ? 1 : 0, child);
    }
  }
  if (taken.size() != nodes.size()) {
    fail("a tree has a cycle");
  }
}

bool passes(const Forest& forest, const Forest::Node& node, double value) {
  const double bound = node.threshold;
  const std::array results{value <= bound,  (value < bound), value >= bound,
                           (value > bound), value == bound,  value != bound};
  return (node.passes_missing && std::isnan(value)) ||
         (node.test == Test::Member
              ? std::count(forest.members.begin() + node.first,
                           forest.members.begin() + node.first + node.count, value) > 0
              : results.at(static_cast<std::size_t>(node.test)));
}

Types forest_type(const Call& call) {
  call.attributes().parsed<Forest>();
  return {call.operation().type == "TreeEnsemble" ? floating_type(call)[0] : ElementType::Float32};
}

Shapes forest_shape(const Call& call) {
  const auto forest = call.attributes().parsed<Forest>();
  return {Shape{feature_rows_of(call, forest->features), forest->targets}};
}

void evaluate_forest(const Call& call, Outputs outputs) {
  const auto forest = call.attributes().parsed<Forest>();
  const Reals rows = reals_of(call.value(0));
  Reals scores(outputs[0].size());
  for (std::int64_t row = 0; row < outputs[0].shape()[0]; ++row) {
    const std::span<double> own(&scores[row * forest->targets], forest->targets);
    std::vector<bool> has_score(own.size());
    for (const std::uint32_t root : forest->roots) {
      const Forest::Node& leaf = forest->leaf_for(root, &rows[row * call.shape(0).back()]);
      for (const auto& [target, value] :
           std::span(forest->weights).subspan(leaf.first, leaf.count)) {
        own[target] = !has_score[target]                            ? value
                      : forest->aggregate == Forest::Aggregate::Min ? std::min(own[target], value)
                      : forest->aggregate == Forest::Aggregate::Max ? std::max(own[target], value)
                                                                    : own[target] + value;
        has_score[target] = true;
      }
    }
    forest->finish(own);
  }
  store(std::move(scores), outputs[0]);
}

}  // namespace

Forest::Forest(const Attributes& attributes)
    : targets(attributes.required<std::int64_t>("n_targets")),
      base_values(attributes.reals("base_values")),
      transform(score_transform_of(attributes)) {
  if (constexpr std::int64_t most = 1 << 24; targets < 1 || targets > most) {
    fail("n_targets is {}, but must be from 1 to {}", targets, most);
  }
  (attributes.has("tree_roots") ? read_indexed : read_numbered)(*this, attributes);
  require_no_cycle(nodes);
  if (!base_values.empty()) {
    column(base_values, targets, "base_values");
  }
}

const Forest::Node& Forest::leaf_for(std::uint32_t root, const double* row) const {
  const Node* node = &nodes[root];
  while (node->test != Test::Leaf) {
    node = &nodes[passes(*this, *node, row[node->feature]) ? node->if_true : node->if_false];
  }
  return *node;
}

void Forest::finish(std::span<double> scores) const {
  for (std::int64_t target = 0; target < targets; ++target) {
    scores[target] /= aggregate == Aggregate::Average ? static_cast<double>(roots.size()) : 1;
    scores[target] += base_values.empty() ? 0 : base_values[target];
  }
  transform_scores(transform, scores);
}

Operators forest_operators() {
  // A tree counts as a few steps, each of which is one multiplication's worth of plain work.
  const auto multiplies = [](const Call& call) {
    const auto forest = call.attributes().parsed<Forest>();
    return 8 * std::ssize(forest->roots) / forest->targets;
  };
  return mapped(std::array{"ai.onnx.ml.TreeEnsemble", "ai.onnx.ml.TreeEnsembleRegressor"},
                [&](const char* type) {
                  return Operator{.type = type,
                                  .types = forest_type,
                                  .shapes = forest_shape,
                                  .evaluate = evaluate_forest,
                                  .multiplies = multiplies};
                });
}

}  // namespace stagewise
