#pragma once

#include "graph/ops/operator.hpp"

/// What the models of `ai.onnx.ml` share: rows of features in, and scores or labels out.
namespace stagewise {

/// In the order of the numbers that `TreeEnsemble` has for them.
enum class ScoreTransform : std::uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

/// From "post_transform", as a word or as a number.
ScoreTransform score_transform_of(const Attributes& attributes);

/// In place, for the scores of one row.
void transform_scores(ScoreTransform transform, std::span<double> scores);

/// For `Probit`, ONNX Runtime inverts the error function by Winitzki's formula, with this constant.
inline constexpr double winitzki_constant = 0.147;

/// The int64s or the strings that a classifier's attributes name its classes by.
Tensor class_labels_of(const Attributes& attributes);

/// Of the first input, which is one row or a matrix. It must have at least `features` columns.
std::int64_t feature_rows_of(const Call& call, std::int64_t features);

}  // namespace stagewise
