// The linear models of ai.onnx.ml, its classifier of trees, and ZipMap. Where the standard is vague
// about two classes with one score, they do as ONNX Runtime does, which converters write for.

#include "graph/contrib/classifiers.hpp"

#include <algorithm>
#include <numbers>

#include "graph/contrib/expansion.hpp"
#include "graph/ops/reals.hpp"
#include "graph/ops/scores.hpp"

namespace stagewise {
namespace {

OperandIndex probit_of(Expansion& to, OperandIndex scores) {
  const OperandIndex x = to.add("Sub", {to.times(scores, 2), to.number(1)});
  const OperandIndex logarithm =
      to.add("Log", {to.add("Sub", {to.number(1), to.add("Mul", {x, x})})});
  const OperandIndex middle =
      to.plus(to.times(logarithm, 0.5), to.number(2 / (std::numbers::pi * winitzki_constant)));
  const OperandIndex root = to.add("Sqrt", {to.plus(to.add("Mul", {middle, middle}),
                                                    to.times(logarithm, -1 / winitzki_constant))});
  return to.add(
      "Mul", {to.add("Sign", {x}), to.add("Sqrt", {to.times(to.add("Sub", {root, middle}), 2)})});
}

/// As `transform_scores`.
OperandIndex transformed(Expansion& to, OperandIndex scores) {
  switch (score_transform_of(to.attributes())) {
    case ScoreTransform::None:
      return scores;
    case ScoreTransform::Logistic:
      return to.add("Sigmoid", {scores});
    case ScoreTransform::Probit:
      return probit_of(to, scores);
    case ScoreTransform::SoftmaxZero:
      scores = to.add("Where", {to.add("Greater", {to.add("Abs", {scores}), to.number(1e-7)}),
                                scores, to.number(-HUGE_VAL)});
      break;
    case ScoreTransform::Softmax:
      break;
  }
  return to.add("Softmax", {scores});
}

OperandIndex label_of_best(Expansion& to, OperandIndex scores) {
  const OperandIndex best =
      to.add("ArgMax", {scores}, {{"axis", std::int64_t{1}}, {"keepdims", std::int64_t{0}}});
  return to.add("Gather", {to.constant(class_labels_of(to.attributes())), best});
}

/// The scores of two classes from that of the second, where the two add up to `total`.
OperandIndex both_sides(Expansion& to, OperandIndex second, double total) {
  return to.add("Concat", {to.add("Sub", {to.number(total), second}), second},
                {{"axis", std::int64_t{1}}});
}

OperandIndex linear_scores(Expansion& to, std::int64_t targets) {
  const Reals weights = to.attributes().reals("coefficients");
  Reals intercepts = to.attributes().reals("intercepts");
  if (targets < 1 || weights.empty() || weights.size() % targets != 0 ||
      (!intercepts.empty() && std::ssize(intercepts) != targets)) {
    fail("{} coefficients and {} intercepts do not suit {} scores", weights.size(),
         intercepts.size(), targets);
  }
  intercepts.resize(targets);
  const OperandIndex rows =
      to.add("Flatten", {to.cast(to.input(0), ElementType::Float32)}, {{"axis", std::int64_t{-1}}});
  return to.add("Gemm",
                {rows, to.floats({targets, std::ssize(weights) / targets}, weights),
                 to.floats({targets}, intercepts)},
                {{"transB", std::int64_t{1}}});
}

OperandIndex linear_regressor(Expansion& to) {
  return transformed(to, linear_scores(to, to.attributes().integer("targets", 1)));
}

OperandIndex linear_classifier(Expansion& to) {
  const std::int64_t classes = class_labels_of(to.attributes()).size();
  const bool has_one_score = classes == 2 && to.attributes().reals("intercepts").size() == 1;
  const OperandIndex scores = linear_scores(to, has_one_score ? 1 : classes);
  const OperandIndex margins = has_one_score ? both_sides(to, scores, 0) : scores;
  const bool stays_raw = score_transform_of(to.attributes()) == ScoreTransform::None;
  to.give(1, has_one_score && stays_raw ? both_sides(to, scores, 1) : transformed(to, margins));
  return label_of_best(to, margins);
}

OperandIndex tree_classifier(Expansion& to) {
  const Attributes& given = to.attributes();
  const std::int64_t classes = class_labels_of(given).size();
  const Integers targets = given.integers("class_ids");
  const bool has_one_score = classes == 2 && !targets.empty() &&
                             std::ranges::count(targets, targets[0]) == std::ssize(targets);
  Attributes forest{{"n_targets", has_one_score ? 1 : classes}};
  for (const auto& [name, value] : given.all()) {
    if (name.starts_with("nodes_") || name.starts_with("class_")) {
      forest.set(name.starts_with("class_") ? "target_" + name.substr(6) : name, value);
    }
  }
  Reals base = given.reals("base_values");
  if (has_one_score) {
    forest.set("target_ids", Integers(targets.size()));
    base = Reals(1, base.empty() ? 0 : base.back());
  }
  base.resize(std::max<std::size_t>(base.size(), has_one_score ? 1 : classes));
  forest.set("base_values", std::vector<float>(base.begin(), base.end()));
  OperandIndex scores = to.add("ai.onnx.ml.TreeEnsembleRegressor", {to.input(0)}, forest);
  if (has_one_score) {
    // Weights that are never negative are probabilities, and any others are margins.
    const bool are_probabilities = score_transform_of(given) == ScoreTransform::None &&
                                   std::ranges::min(given.reals("class_weights")) >= 0;
    scores = both_sides(to, scores, are_probabilities ? 1 : 0);
  }
  to.give(1, transformed(to, scores));
  return label_of_best(to, scores);
}

OperandIndex zip_map(Expansion& to) {
  const std::int64_t labels = class_labels_of(to.attributes()).size();
  const Fact scores = to.fact(to.input(0));
  if (scores.shape && (scores.shape->empty() || !merge_sizes(scores.shape->back(), labels))) {
    fail("it has {} labels for scores of shape {}", labels, to_string(*scores.shape));
  }
  return to.input(0);
}

}  // namespace

std::map<std::string, Tensor> zip_map_labels(const Graph& graph) {
  std::map<std::string, Tensor> labels;
  const Links links(graph);
  for (const OperandIndex output : graph.outputs) {
    OperationIndex maker = links.producer[output];
    // The count ends a cycle, which simplifying will report.
    for (std::size_t steps = 0;
         maker && graph.operations[maker].is("Identity") && steps < graph.operations.size();
         ++steps) {
      const OperandIndex source = graph.operations[maker].input(0);
      maker = source ? links.producer[source] : OperationIndex();
    }
    if (maker && graph.operations[maker].is("ai.onnx.ml.ZipMap")) {
      const Operation& zip = graph.operations[maker];
      labels[graph.names[output]] = within(zip, [&] { return class_labels_of(zip.attributes); });
    }
  }
  return labels;
}

Expansions classifier_expansions() {
  return {{"LinearClassifier", linear_classifier},
          {"LinearRegressor", linear_regressor},
          {"TreeEnsembleClassifier", tree_classifier},
          {"ZipMap", zip_map}};
}

}  // namespace stagewise
