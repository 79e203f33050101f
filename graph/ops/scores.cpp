#include "graph/ops/scores.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#include "graph/ops/activation.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise {
namespace {

double probit(double probability) {
  const double x = 2 * probability - 1;
  const double logarithm = std::log((1 - x) * (1 + x));
  const double middle = 2 / (std::numbers::pi * winitzki_constant) + logarithm / 2;
  const double square = std::sqrt(middle * middle - logarithm / winitzki_constant) - middle;
  return std::copysign(std::sqrt(2 * square), x);
}

}  // namespace

ScoreTransform score_transform_of(const Attributes& attributes) {
  const std::initializer_list<std::string_view> words{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO",
                                                      "PROBIT"};
  const auto found = attributes.all().find("post_transform");
  const std::int64_t number =
      found != attributes.all().end() && std::holds_alternative<std::int64_t>(found->second)
          ? std::get<std::int64_t>(found->second)
          : std::ranges::find(words, attributes.choice("post_transform", words)) - words.begin();
  if (number < 0 || number >= std::ssize(words)) {
    fail("post_transform is {}, but must be from 0 to 4", number);
  }
  return static_cast<ScoreTransform>(number);
}

void transform_scores(ScoreTransform transform, std::span<double> scores) {
  if (transform == ScoreTransform::Logistic || transform == ScoreTransform::Probit) {
    for (double& score : scores) {
      score = transform == ScoreTransform::Probit ? probit(score) : sigmoid(score);
    }
  } else if (transform != ScoreTransform::None) {
    const double largest = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) {
      const bool stays_zero = transform == ScoreTransform::SoftmaxZero && std::abs(score) <= 1e-7;
      total += score = stays_zero ? 0 : std::exp(score - largest);
    }
    std::ranges::for_each(scores, [total](double& score) { score /= total; });
  }
}

Tensor class_labels_of(const Attributes& attributes) {
  const std::vector<std::string> words = attributes.texts("classlabels_strings");
  const Integers numbers =
      attributes.integers("classlabels_int64s", attributes.integers("classlabels_ints"));
  if (words.empty() == numbers.empty()) {
    fail("it needs the labels of its classes, either as strings or as integers");
  }
  return words.empty() ? Tensor::of({std::ssize(numbers)}, numbers)
                       : string_tensor({std::ssize(words)}, words);
}

std::int64_t feature_rows_of(const Call& call, std::int64_t features) {
  call.require_rank(0, 1, 2);
  if (const std::int64_t given = call.shape(0).back(); given != free_size && given < features) {
    fail("it reads {} features, but input 0 has shape {}", features, to_string(call.shape(0)));
  }
  return call.rank(0) == 2 ? call.shape(0)[0] : 1;
}

}  // namespace stagewise
