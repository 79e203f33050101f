#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/base/error.hpp"
#include "libpipeline/builtin/builtin.hpp"

namespace stagewise::builtin {
namespace {

/// Of equal scores the first wins.
void rank_row(std::span<const float> row, bool softmax, std::span<float> values,
              std::span<std::int64_t> indices) {
  if (std::ranges::any_of(row, [](float score) { return std::isnan(score); })) {
    fail("the scores hold NaN");
  }
  std::vector<std::int64_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort_copy(order, indices, [&](std::int64_t one, std::int64_t other) {
    return row[one] != row[other] ? row[one] > row[other] : one < other;
  });
  const auto weight = [most = row[indices[0]]](float score) {
    return score == most ? 1 : std::exp(static_cast<double>(score) - most);
  };
  const double total =
      softmax ? std::transform_reduce(row.begin(), row.end(), 0.0, std::plus<>(), weight) : 1;
  std::ranges::transform(indices, values.begin(), [&](std::int64_t index) {
    return softmax ? static_cast<float>(weight(row[index]) / total) : row[index];
  });
}

}  // namespace

Module top_k(SettingsReader& settings) {
  const std::int64_t wanted = settings.integer("k", 5);
  if (wanted < 1) {
    fail(R"(setting "k" is {}, but must be at least 1)", wanted);
  }
  const auto function = [wanted, softmax = settings.flag("softmax")](const Tensors& inputs) {
    const Tensor& scores = inputs.at("scores");
    Shape shape = scores.shape();
    if (shape.empty()) {
      fail("the scores have no axis");
    }
    const std::int64_t width = shape.back();
    const std::int64_t kept = shape.back() = std::min(wanted, width);
    Tensor values(ElementType::Float32, shape);
    Tensor indices(ElementType::Int64, shape);
    for (std::int64_t row = 0; row * width < scores.size(); ++row) {
      rank_row(scores.values<float>().subspan(row * width, width), softmax,
               values.values<float>().subspan(row * kept, kept),
               indices.values<std::int64_t>().subspan(row * kept, kept));
    }
    return Tensors{{"values", values}, {"indices", indices}};
  };
  return Module::function({{"scores", ElementType::Float32}},
                          {{"values", ElementType::Float32}, {"indices", ElementType::Int64}},
                          function, any_concurrency());
}

}  // namespace stagewise::builtin
