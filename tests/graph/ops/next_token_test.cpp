#include "graph/ops/next_token.hpp"

#include <cmath>
#include <cstring>

#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

/// The tokens and their log-probabilities, for one row of logits under each of the draws.
std::array<Tensor, 2> drawn(const std::vector<float>& logits, const std::vector<Draw>& draws,
                            const Integers& history = {0}) {
  std::vector<float> rows;
  for (std::size_t row = 0; row < draws.size(); ++row) {
    rows.insert(rows.end(), logits.begin(), logits.end());
  }
  Tensor words(ElementType::Int64, {1, std::ssize(draws), draw_words});
  std::memcpy(words.bytes().data(), draws.data(), words.bytes().size());
  Sketch model;
  model.output(
      model.named("tokens", std::string(next_token_type),
                  {model.input(Tensor::of({1, std::ssize(draws), std::ssize(logits)}, rows)),
                   model.input(words), model.input(integers(history))}));
  model.output(model.extra_output());
  const Tensors results = model.expected();
  return {results.at("tokens"), results.at(model.graph.names[model.graph.outputs[1]])};
}

std::int64_t token_of(const std::vector<float>& logits, const Draw& draw,
                      const Integers& history = {0}) {
  return drawn(logits, {draw}, history)[0].values<std::int64_t>()[0];
}

/// Draws at many positions from the probabilities 0.1, 0.5, 0.15 and 0.25.
void check_shares(const Draw& draw, const std::array<double, 4>& weights) {
  constexpr int count = 4000;
  std::vector<Draw> draws(count, draw);
  for (std::int64_t position = 0; Draw & one : draws) {
    one.position = position++;
  }
  const Tensor tokens =
      drawn({std::log(0.1F), std::log(0.5F), std::log(0.15F), std::log(0.25F)}, draws)[0];
  std::array<double, 4> times{};
  for (int row = 0; row < count; ++row) {
    ++times.at(tokens.values<std::int64_t>()[row * (1 + most_alternatives)]);
  }
  for (std::size_t token = 0; token < 4; ++token) {
    const double share = weights.at(token) / sum_of<double>(weights, std::identity());
    CHECK_LE(std::abs(times.at(token) - share * count), 4 * std::sqrt(count * share * (1 - share)));
  }
}

TEST_CASE("tokens are drawn by their probabilities, within each filter") {
  check_shares({.temperature = 1}, {0.1, 0.5, 0.15, 0.25});
  check_shares({.temperature = 0.5, .seed = 1ULL << 40}, {0.01, 0.25, 0.0225, 0.0625});
  check_shares({.temperature = 1, .top_k = 3}, {0, 0.5, 0.15, 0.25});
  check_shares({.temperature = 1, .top_p = 0.7}, {0, 0.5, 0, 0.25});
  check_shares({.temperature = 1, .top_p = 0}, {0, 1, 0, 0});
  check_shares({.temperature = 1, .top_k = 2, .top_p = 0.6}, {0, 1, 0, 0});
  check_shares({.temperature = 1, .min_p = 0.25}, {0, 0.5, 0.15, 0.25});
  check_shares({.temperature = 1e-30}, {0, 1, 0, 0});
}

TEST_CASE("greedy takes the first of the likeliest, and no token from logits that are no numbers") {
  CHECK_EQ(token_of({-3, -1, -1, -HUGE_VALF}, {}), 1);
  CHECK_EQ(token_of({1, -NAN, 2}, {}), no_token);
  CHECK_EQ(token_of({1, HUGE_VALF}, {.temperature = 1}), no_token);
}

TEST_CASE("the repetition penalty counts the prompt, and the others only what was generated") {
  const Integers history{0, 1, 1, 2};
  const auto penalised = [&](const std::vector<float>& logits, Draw draw) {
    draw.generated = 1;
    draw.end = 4;
    return token_of(logits, draw, history);
  };
  CHECK_EQ(penalised({4, 4, 4, 2.1F}, {.repetition_penalty = 2}), 3);
  CHECK_EQ(penalised({-1, -1, -1, -1.9F}, {.repetition_penalty = 2}), 3);
  CHECK_EQ(penalised({1, 1.9F, 1.9F, 0}, {.presence_penalty = 1}), 0);
  CHECK_EQ(penalised({0, 2.5F, 2, 0}, {.frequency_penalty = 1}), 2);
  CHECK_REFUSED(token_of({1}, {.end = 2}), "tokens that are not there");
}

TEST_CASE("log-probabilities are those of the model, for a known token too") {
  const auto [tokens, logprobs] =
      drawn({std::log(0.2F) + 7, std::log(0.5F) + 7, std::log(0.3F) + 7},
            {{.temperature = 3, .alternatives = 2, .known = 0}});
  CHECK(std::ranges::equal(tokens.values<std::int64_t>().first(4), Integers{0, 1, 2, no_token}));
  CHECK_RIGHT(floats({logprobs.values<float>().begin(), logprobs.values<float>().begin() + 3}),
              floats({std::log(0.2F), std::log(0.5F), std::log(0.3F)}));
}

}  // namespace
}  // namespace stagewise::test
