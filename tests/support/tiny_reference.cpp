// What a tiny model computes, from the definitions of its family, a token at a time.

#include <algorithm>
#include <numbers>
#include <numeric>

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"
#include "tests/support/tiny_model.hpp"

namespace stagewise::test {
namespace {

class ReferenceDecoder {
 public:
  using Vector = std::vector<double>;

  ReferenceDecoder(const TinyModel& model, std::int64_t context)
      : model_(model), context_(context), keys_(model.layers), values_(model.layers) {
    for (const auto& [name, tensor] : tiny_weights(model)) {
      weights_[name] = to_vector<double>(tensor);
    }
  }

  /// The logits after one more token.
  Vector step(std::int64_t token) {
    Vector state =
        part(weights_.at("model.embed_tokens.weight"), token * model_.hidden, model_.hidden);
    for (std::int64_t layer = 0; layer < model_.layers; ++layer) {
      const std::string name = fmt::format("model.layers.{}.", layer);
      add_to(state, attention(layer, name + "self_attn.", norm(name + "input_layernorm", state)));
      add_to(state, mlp(name + "mlp.", norm(name + "post_attention_layernorm", state)));
    }
    ++position_;
    return linear(model_.is_tied ? "model.embed_tokens" : "lm_head", norm("model.norm", state));
  }

 private:
  static Vector part(const Vector& whole, std::int64_t first, std::int64_t count) {
    return {whole.begin() + first, whole.begin() + first + count};
  }

  static void add_to(Vector& sum, const Vector& more) {
    std::ranges::transform(sum, more, sum.begin(), std::plus());
  }

  Vector linear(const std::string& name, const Vector& input) const {
    const Vector& matrix = weights_.at(name + ".weight");
    Vector output(matrix.size() / input.size());
    for (std::size_t row = 0; row < output.size(); ++row) {
      output[row] =
          std::inner_product(input.begin(), input.end(), &matrix[row * input.size()], 0.0);
    }
    if (weights_.contains(name + ".bias")) {
      add_to(output, weights_.at(name + ".bias"));
    }
    return output;
  }

  /// Each run of as many numbers as there are weights is divided by its root mean square.
  Vector norm(const std::string& name, Vector numbers) const {
    const Vector& gains = weights_.at(name + ".weight");
    for (auto run = numbers.begin(); run != numbers.end(); run += std::ssize(gains)) {
      const double squares = std::inner_product(run, run + std::ssize(gains), run, 0.0);
      const double root = std::sqrt(squares / static_cast<double>(gains.size()) + tiny_epsilon);
      std::transform(gains.begin(), gains.end(), run, run,
                     [&](double gain, double number) { return gain * number / root; });
    }
    return numbers;
  }

  Vector mlp(const std::string& name, const Vector& input) const {
    const std::int64_t size = model_.intermediate;
    const bool is_fused = model_.family == Family::Phi3;
    const Vector first = linear(name + (is_fused ? "gate_up_proj" : "gate_proj"), input);
    Vector up = is_fused ? part(first, size, size) : linear(name + "up_proj", input);
    for (std::int64_t at = 0; at < size; ++at) {
      up[at] *= first[at] / (1 + std::exp(-first[at]));
    }
    return linear(name + "down_proj", up);
  }

  /// Radians for each position.
  double frequency(std::int64_t pair) const {
    const auto pairs = static_cast<double>(model_.rotary_pairs());
    const double plain = std::pow(tiny_rope_base, -static_cast<double>(pair) / pairs);
    const double slowed = plain / tiny_rope_factor;
    const std::int64_t trained = model_.context / tiny_rope_factor;
    const double fastest_turns = static_cast<double>(trained) / (2 * std::numbers::pi);
    switch (model_.rope) {
      case RopeScaling::Linear:
        return slowed;
      case RopeScaling::Llama3:
        // Slowed below one turn in the trained context, and plain above four.
        return std::lerp(slowed, plain, std::clamp((fastest_turns * plain - 1) / 3, 0.0, 1.0));
      case RopeScaling::Yarn: {
        // Plain up to the pair that turns 32 times, and slowed from the one that turns once.
        const double pairs_per_log = pairs / std::log(tiny_rope_base);
        const double first = std::max(std::floor(pairs_per_log * std::log(fastest_turns / 32)), 0.);
        const double last = std::ceil(pairs_per_log * std::log(fastest_turns));
        const double share = (static_cast<double>(pair) - first) / (last - first);
        return std::lerp(plain, slowed, std::clamp(share, 0.0, 1.0));
      }
      case RopeScaling::LongRope:
        return plain / tiny_long_rope_factor(pair, context_ > trained);
      default:
        return plain;
    }
  }

  Vector rotated(Vector heads) const {
    const double stretch = std::log(tiny_rope_factor);
    double gain = model_.rope == RopeScaling::Yarn ? 1 + stretch / 10 : 1;
    if (model_.rope == RopeScaling::LongRope) {
      gain = std::sqrt(1 + stretch / (std::log(model_.context) - stretch));
    }
    const std::int64_t pairs = model_.rotary_pairs();
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      const double angle = static_cast<double>(position_) * frequency(pair);
      for (std::int64_t at = pair; at < std::ssize(heads); at += model_.head_size()) {
        const double real = gain * heads[at];
        const double imaginary = gain * heads[at + pairs];
        heads[at] = real * std::cos(angle) - imaginary * std::sin(angle);
        heads[at + pairs] = real * std::sin(angle) + imaginary * std::cos(angle);
      }
    }
    return heads;
  }

  std::array<Vector, 3> queries_keys_values(const std::string& name, const Vector& input) const {
    if (model_.family == Family::Phi3) {
      const Vector all = linear(name + "qkv_proj", input);
      const std::int64_t queries = model_.heads * model_.head_size();
      const std::int64_t keys = model_.kv_heads * model_.head_size();
      return {part(all, 0, queries), part(all, queries, keys), part(all, queries + keys, keys)};
    }
    std::array parts{linear(name + "q_proj", input), linear(name + "k_proj", input),
                     linear(name + "v_proj", input)};
    if (model_.family == Family::Qwen3) {
      parts[0] = norm(name + "q_norm", parts[0]);
      parts[1] = norm(name + "k_norm", parts[1]);
    }
    return parts;
  }

  Vector attention(std::int64_t layer, const std::string& name, const Vector& input) {
    const auto [plain_queries, keys, values] = queries_keys_values(name, input);
    const Vector queries = rotated(plain_queries);
    keys_[layer].push_back(rotated(keys));
    values_[layer].push_back(values);
    const bool slides = model_.window > 0 && layer >= model_.first_window_layer;
    const std::int64_t first =
        slides ? std::max<std::int64_t>(position_ + 1 - model_.window, 0) : 0;
    const std::int64_t size = model_.head_size();
    Vector mixed;
    for (std::int64_t head = 0; head < model_.heads; ++head) {
      const std::int64_t shared = head / (model_.heads / model_.kv_heads) * size;
      const Vector query = part(queries, head * size, size);
      Vector sum(size);
      double total = 0;
      for (std::int64_t seen = first; seen <= position_; ++seen) {
        const double score =
            std::inner_product(query.begin(), query.end(), &keys_[layer][seen][shared], 0.0);
        const double weight = std::exp(score / std::sqrt(size));
        total += weight;
        for (std::int64_t at = 0; at < size; ++at) {
          sum[at] += weight * values_[layer][seen][shared + at];
        }
      }
      for (const double value : sum) {
        mixed.push_back(value / total);
      }
    }
    return linear(name + "o_proj", mixed);
  }

  TinyModel model_;
  std::int64_t context_;
  std::map<std::string, Vector> weights_;
  /// By layer and position.
  std::vector<std::vector<Vector>> keys_;
  std::vector<std::vector<Vector>> values_;
  std::int64_t position_ = 0;
};

}  // namespace

Tensor reference_logits(const TinyModel& model, std::span<const std::int64_t> tokens,
                        std::int64_t context) {
  ReferenceDecoder decoder(model, context > 0 ? context : model.context);
  std::vector<double> logits;
  for (const std::int64_t token : tokens) {
    std::ranges::copy(decoder.step(token), std::back_inserter(logits));
  }
  return converted(Tensor::of({1, std::ssize(tokens), tiny_vocabulary}, logits),
                   ElementType::Float32);
}

}  // namespace stagewise::test
