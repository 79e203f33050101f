// Sampling. The order is that of Hugging Face's tools: penalties, temperature, top-k, top-p, min-p.

#include "graph/ops/next_token.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <random>

#include "graph/ops/gather.hpp"

namespace stagewise {
namespace {

using Logits = std::span<const float>;

/// A token that is this much less likely than the best, as a natural logarithm, is never drawn. All
/// of them together would be drawn less than once in ten million times.
constexpr float negligible = -30;

struct Candidate {
  /// The likelier first, and of equals the lower token.
  bool operator<(const Candidate& other) const {
    return weight != other.weight ? weight > other.weight : token < other.token;
  }

  float weight;
  std::int32_t token;
};

/// NaN if any is. It compares the bits as integers, which compilers can vectorise.
float largest_of(Logits logits) {
  std::int32_t most = std::numeric_limits<std::int32_t>::min();
  std::int32_t magnitude = 0;
  const auto ordered = [](std::int32_t bits) { return bits ^ ((bits >> 31) & 0x7fffffff); };
  for (const float logit : logits) {
    const auto bits = std::bit_cast<std::int32_t>(logit);
    most = std::max(most, ordered(bits));
    magnitude = std::max(magnitude, bits & 0x7fffffff);
  }
  return magnitude > 0x7f800000 ? NAN : std::bit_cast<float>(ordered(most));
}

void penalise(const Draw& draw, std::span<const std::int64_t> tokens, std::span<float> logits) {
  std::map<std::int64_t, double> times_generated;
  for (std::int64_t at = draw.prompt; at < draw.end; ++at) {
    times_generated[normalise_index(tokens[at], std::ssize(logits))] +=
        at >= draw.generated ? 1 : 0;
  }
  for (const auto& [token, times] : times_generated) {
    const double logit = logits[token];
    logits[token] = static_cast<float>(
        (logit > 0 ? logit / draw.repetition_penalty : logit * draw.repetition_penalty) -
        times * draw.frequency_penalty - (times > 0 ? draw.presence_penalty : 0));
  }
}

double total_of(const std::vector<Candidate>& candidates) {
  return sum_of<double>(candidates, &Candidate::weight);
}

void keep_likeliest(std::vector<Candidate>& candidates, std::int64_t count) {
  const auto end = candidates.begin() + std::min(count, std::ssize(candidates));
  std::partial_sort(candidates.begin(), end, candidates.end());
  candidates.erase(end, candidates.end());
}

/// Keeps the fewest whose probabilities reach `share`.
void keep_nucleus(std::vector<Candidate>& candidates, double share) {
  const double total = total_of(candidates);
  // Those below this weight together hold less than the rest, so they need no sorting.
  const double least = std::min((1 - share) * total / static_cast<double>(candidates.size()), 1.0);
  std::erase_if(candidates, [&](const Candidate& one) { return one.weight < least; });
  std::sort(candidates.begin(), candidates.end());
  std::size_t count = 0;
  for (double sum = 0; count < candidates.size() && (count == 0 || sum < share * total); ++count) {
    sum += candidates[count].weight;
  }
  candidates.resize(count);
}

/// From 0 up to 1. The standard fixes what `seed_seq` gives.
double random_share(const Draw& draw) {
  std::seed_seq sequence{draw.seed, draw.seed >> 32, static_cast<std::uint64_t>(draw.position)};
  std::array<std::uint32_t, 2> words{};
  sequence.generate(words.begin(), words.end());
  return std::ldexp(static_cast<double>(std::bit_cast<std::uint64_t>(words) >> 11), -53);
}

std::int64_t choose_token(const Draw& draw, Logits logits) {
  const float largest = largest_of(logits);
  if (!std::isfinite(largest)) {
    return no_token;
  }
  if (!(draw.temperature > 0)) {
    return std::ranges::find(logits, largest) - logits.begin();
  }
  std::vector<Candidate> candidates;
  const auto least = static_cast<float>(largest + negligible * draw.temperature);
  for (std::int32_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] >= least) {
      candidates.push_back({logits[token], token});
    }
  }
  if (draw.top_k > 0) {
    keep_likeliest(candidates, draw.top_k);
  }
  for (Candidate& candidate : candidates) {
    candidate.weight =
        std::exp(static_cast<float>((candidate.weight - largest) / draw.temperature));
  }
  if (draw.top_p < 1) {
    keep_nucleus(candidates, draw.top_p);
  }
  std::erase_if(candidates,
                [&](const Candidate& one) { return one.weight < std::min(draw.min_p, 1.0); });
  double left = random_share(draw) * total_of(candidates);
  const auto drawn = std::find_if(candidates.begin(), candidates.end() - 1,
                                  [&](const Candidate& one) { return (left -= one.weight) < 0; });
  return drawn->token;
}

/// Of the model's own distribution, before any penalty or temperature.
void give_probabilities(const Draw& draw, Logits logits, std::int64_t* tokens, float* logprobs) {
  const float largest = largest_of(logits);
  if (!std::isfinite(largest) || tokens[0] == no_token) {
    tokens[0] = no_token;
    return;
  }
  const double log_total =
      std::log(sum_of<double>(logits, [&](float logit) { return std::exp(logit - largest); }));
  std::vector<Candidate> likeliest;
  for (std::int32_t token = 0; draw.alternatives > 0 && token < std::ssize(logits); ++token) {
    likeliest.push_back({logits[token], token});
  }
  keep_likeliest(likeliest, draw.alternatives);
  std::ranges::transform(likeliest, tokens + 1, &Candidate::token);
  for (std::size_t place = 0; place <= likeliest.size(); ++place) {
    logprobs[place] = static_cast<float>(logits[tokens[place]] - largest - log_total);
  }
}

void evaluate_next_token(const Call& call, Outputs outputs) {
  const std::int64_t vocabulary = call.shape(0)[2];
  const std::span<const std::int64_t> history = call.value(2).values<std::int64_t>();
  std::ranges::fill(outputs[0].values<std::int64_t>(), no_token);
  std::ranges::fill(outputs[1].values<float>(), 0);
  for (std::int64_t row = 0; row < call.shape(0)[1]; ++row) {
    const Draw& draw = reinterpret_cast<const Draw*>(call.value(1).bytes().data())[row];
    if (draw.prompt < 0 || draw.end > std::ssize(history) || draw.known < no_token ||
        draw.known >= vocabulary || draw.alternatives > most_alternatives) {
      fail("a draw refers to tokens that are not there");
    }
    const Logits logits = call.value(0).values<float>().subspan(row * vocabulary, vocabulary);
    std::int64_t* const tokens = &outputs[0].values<std::int64_t>()[row * (1 + most_alternatives)];
    if (draw.known != no_token) {
      tokens[0] = draw.known;
    } else if (draw.end > draw.prompt) {
      std::vector<float> penalised(logits.begin(), logits.end());
      penalise(draw, history, penalised);
      tokens[0] = choose_token(draw, penalised);
    } else {
      tokens[0] = choose_token(draw, logits);
    }
    if (draw.alternatives >= 0) {
      give_probabilities(draw, logits, tokens,
                         &outputs[1].values<float>()[row * (1 + most_alternatives)]);
    }
  }
}

Types next_token_types(const Call& call) {
  if (call.type(0) != ElementType::Float32 || call.type(1) != ElementType::Int64 ||
      call.type(2) != ElementType::Int64) {
    fail("its logits must be float32, and its draws and tokens int64");
  }
  return {ElementType::Int64, ElementType::Float32};
}

Shapes next_token_shapes(const Call& call) {
  call.require_shape(0, {1, free_size, free_size});
  call.require_shape(1, {1, call.shape(0)[1], draw_words});
  if (call.shape(0)[2] == 0 || call.shape(0)[2] > std::numeric_limits<std::int32_t>::max()) {
    fail("its vocabulary has {} tokens", call.shape(0)[2]);
  }
  return {{1, call.shape(0)[1], 1 + most_alternatives}};
}

}  // namespace

Operators next_token_operators() {
  return {{.type = next_token_type,
           .inputs = {3, 3},
           .outputs = {2, 2},
           .types = next_token_types,
           .shapes = next_token_shapes,
           .evaluate = evaluate_next_token}};
}

}  // namespace stagewise
