// The operators of ai.onnx.ml that prepare numeric features.

#include "graph/contrib/expansion.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

/// One number, or one for each feature.
OperandIndex along_features(Expansion& to, const Tensor& numbers, ElementType type) {
  if (numbers.size() == 0) {
    fail("it needs a number, or one for each feature");
  }
  return to.constant(converted(numbers.size() == 1 ? reshaped(numbers, {}) : numbers, type));
}

OperandIndex along_features(Expansion& to, const std::string& attribute, ElementType type) {
  const Reals numbers = to.attributes().reals(attribute);
  return along_features(to, Tensor::of({std::ssize(numbers)}, numbers), type);
}

OperandIndex scaler(Expansion& to) {
  const bool is_double = to.fact(to.input(0)).type == ElementType::Float64;
  const ElementType type = is_double ? ElementType::Float64 : ElementType::Float32;
  const OperandIndex centred =
      to.add("Sub", {to.cast(to.input(0), type), along_features(to, "offset", type)});
  return to.cast(to.add("Mul", {centred, along_features(to, "scale", type)}), ElementType::Float32);
}

/// A row whose norm is 0 stays as it is.
OperandIndex normalizer(Expansion& to) {
  const std::string_view kind = to.attributes().choice("norm", {"MAX", "L1", "L2"});
  const OperandIndex rows = to.cast(to.input(0), ElementType::Float32);
  const OperandIndex norms =
      to.add(kind == "MAX" ? "ReduceMax" : "Reduce" + std::string(kind), {rows, to.list({-1})});
  return to.add(
      "Div",
      {rows, to.add("Where", {to.add("Equal", {norms, to.number(0)}), to.number(1), norms})});
}

OperandIndex binarizer(Expansion& to) {
  const OperandIndex threshold =
      to.scalar(to.attributes().number("threshold", 0), ElementType::Float64);
  return to.cast(to.add("Greater", {to.cast(to.input(0), ElementType::Float64), threshold}),
                 to.fact(to.input(0)).type);
}

OperandIndex imputer(Expansion& to) {
  const OperandIndex given = to.input(0);
  const ElementType type = to.fact(given).type;
  if (const Integers fills = to.attributes().integers("imputed_value_int64s"); !fills.empty()) {
    const Tensor missing =
        Tensor::of<std::int64_t>({}, {to.attributes().integer("replaced_value_int64", 0)});
    return to.add("Where",
                  {to.add("Equal", {given, along_features(to, missing, type)}),
                   along_features(to, Tensor::of({std::ssize(fills)}, fills), type), given});
  }
  const float missing = to.attributes().number("replaced_value_float", 0);
  const OperandIndex is_missing = std::isnan(missing)
                                      ? to.add("IsNaN", {given})
                                      : to.add("Equal", {given, to.scalar(missing, type)});
  return to.add("Where", {is_missing, along_features(to, "imputed_value_floats", type), given});
}

/// A vector counts as one row.
OperandIndex as_rows(Expansion& to, OperandIndex features) {
  const std::optional<Shape> shape = to.fact(features).shape;
  return shape && shape->size() == 1 ? to.add("Unsqueeze", {features, to.list({0})}) : features;
}

OperandIndex feature_extractor(Expansion& to) {
  return to.add("Gather",
                {as_rows(to, to.input(0)), to.add("Reshape", {to.input(1), to.list({-1})})},
                {{"axis", std::int64_t{-1}}});
}

/// Each input is cut, or padded with zeros, to its stated width.
OperandIndex feature_vectorizer(Expansion& to) {
  const Integers widths = to.attributes().integers("inputdimensions");
  if (widths.size() != to.input_count()) {
    fail("it has {} inputs, but {} inputdimensions", to.input_count(), widths.size());
  }
  std::vector<OperandIndex> parts;
  for (const std::int64_t width : widths) {
    OperandIndex rows =
        to.add("Flatten", {as_rows(to, to.cast(to.input(parts.size()), ElementType::Float32))});
    if (const auto shape = to.fact(rows).shape; !shape || shape->back() != width) {
      rows = to.add("Slice", {to.add("Pad", {rows, to.list({0, 0, 0, width})}), to.list({0}),
                              to.list({width}), to.list({1})});
    }
    parts.push_back(rows);
  }
  return to.add("Concat", parts, {{"axis", std::int64_t{1}}});
}

}  // namespace

Expansions feature_expansions() {
  return {{"ArrayFeatureExtractor", feature_extractor},
          {"Binarizer", binarizer},
          {"FeatureVectorizer", feature_vectorizer},
          {"Imputer", imputer},
          {"Normalizer", normalizer},
          {"Scaler", scaler}};
}

}  // namespace stagewise
