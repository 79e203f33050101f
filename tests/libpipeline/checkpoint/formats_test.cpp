// The formats of weights, and the nodes that read them.

#include <algorithm>

#include "graph/onnx/reader.hpp"
#include "libpipeline/checkpoint/quantise.hpp"
#include "tests/libpipeline/checkpoint/decoding.hpp"

namespace stagewise::test {
namespace {

/// The type of each weight whose name has `part`.
std::vector<ElementType> types_of_weights(const std::filesystem::path& model,
                                          std::string_view part) {
  const Graph graph = read_model(model).graph;
  std::vector<ElementType> types;
  for (const OperandIndex operand : graph.names.indices()) {
    if (graph.constant(operand) != nullptr &&
        graph.names[operand].find(part) != std::string::npos) {
      types.push_back(graph.facts[operand].type);
    }
  }
  return types;
}

/// Each weight as it is after quantising.
std::vector<float> requantised(std::span<const float> weights, int bits) {
  std::vector<std::uint8_t> levels(weights.size() * bits / 8);
  std::vector<float> scales(weights.size() / checkpoint::block_size);
  checkpoint::quantise_blocks(weights, bits, levels, scales);
  std::vector<float> result;
  for (std::size_t at = 0; at < weights.size(); ++at) {
    const float scale = scales[at / checkpoint::block_size];
    REQUIRE_EQ(static_cast<float>(Float16(scale)), scale);
    const int level = bits == 8 ? levels[at] - 128 : (levels[at / 2] >> (at % 2 * 4) & 15) - 8;
    result.push_back(static_cast<float>(level) * scale);
  }
  return result;
}

TEST_CASE("weights keep their type unless a format is asked for, and widening changes nothing") {
  const Tokens tokens = some_tokens(8);
  for (const ElementType type : {ElementType::Float16, ElementType::BFloat16}) {
    const TinyCheckpoint tiny({.layers = 1, .dtype = type});
    const checkpoint::Conversion widen{.weights = Weights::Float32};
    CHECK_EQ(types_of_weights(tiny.convert().model, "MatMul"), std::vector(6, type));
    CHECK_EQ(types_of_weights(tiny.convert(widen).model, "MatMul"),
             std::vector(6, ElementType::Float32));
    CHECK_LT(largest_gap(tiny.logits(tokens), tiny.logits(tokens, widen)), 1e-4F);
  }
}

TEST_CASE("matrices of different types are packed without a loss") {
  const TinyCheckpoint tiny({.layers = 1, .dtype = ElementType::BFloat16});
  Tensors weights = tiny_weights(tiny.model);
  const std::string keys = "model.layers.0.self_attn.k_proj.weight";
  weights[keys] = tiny_weights({.layers = 1}).at(keys);
  tiny.replace_weights(weights);
  CHECK_EQ(types_of_weights(tiny.convert().model, "qkv_proj"), std::vector{ElementType::Float32});
}

TEST_CASE("each format stays near the reference, whatever the depth, tied or not") {
  const Tokens tokens = some_tokens(8);
  for (const bool is_tied : {false, true}) {
    for (const std::int64_t hidden : {64, 72}) {
      const TinyCheckpoint tiny({.family = Family::Qwen2,
                                 .layers = 1,
                                 .hidden = hidden,
                                 .intermediate = hidden + 33,
                                 .head_dim = 16,
                                 .is_tied = is_tied});
      const Tensor expected = reference_logits(tiny.model, tokens);
      // The logits have a deviation of 2, so unrelated ones would be about 10 apart.
      for (const auto& [format, bound] :
           {std::pair(Weights::BFloat16, 0.08F), {Weights::Q8, 0.25F}, {Weights::Q4, 2.5F}}) {
        const float gap = largest_gap(tiny.logits(tokens, {.weights = format}), expected);
        CHECK_LT(gap, bound);
        CHECK_GT(gap, bound / 20);
      }
    }
  }
}

TEST_CASE("tied embeddings are stored once in each format") {
  const TinyCheckpoint tiny({.layers = 1, .is_tied = true});
  using enum ElementType;
  for (const auto& [format, types] : {std::pair(Weights::Float32, std::vector{Float32}),
                                      {Weights::BFloat16, {BFloat16}},
                                      {Weights::Q8, {UInt8, Float32}},
                                      {Weights::Q4, {UInt8, Float32}}}) {
    const std::filesystem::path model = tiny.convert({.weights = format}).model;
    CHECK_EQ(types_of_weights(model, "embed_tokens"), types);
    CHECK(types_of_weights(model, "lm_head").empty());
  }
}

TEST_CASE("the search for a scale keeps large weights better than plain rounding") {
  const Tensor table = tiny_weights({.layers = 0}).at("lm_head.weight");
  const std::span<const float> weights = table.values<float>();
  for (const int bits : {4, 8}) {
    const std::vector<float> found = requantised(weights, bits);
    const auto half = static_cast<float>(1 << (bits - 1));
    double searched = 0;
    double plain = 0;
    for (std::size_t at = 0; at < weights.size(); ++at) {
      const float extreme = std::ranges::max(weights.subspan(at - at % 32, 32), {},
                                             [](float weight) { return std::abs(weight); });
      const float scale = -extreme / half;
      const float rounded = std::min(std::round(weights[at] / scale), half - 1) * scale;
      plain += std::pow(weights[at] * (rounded - weights[at]), 2);
      searched += std::pow(weights[at] * (found[at] - weights[at]), 2);
    }
    CHECK_LT(searched, 0.95 * plain);
  }
}

TEST_CASE("blocks that are on a grid stay exact, and extreme ones are zeros or are refused") {
  for (const int bits : {4, 8}) {
    const int half = 1 << (bits - 1);
    for (const float step : {0.25F, -0.25F, 0x1p-24F, 0.0F}) {
      std::vector<float> weights(32);
      for (int at = 0; at < 32; ++at) {
        weights[at] = step * static_cast<float>(at * 37 % (2 * half) - half);
      }
      CHECK_EQ(requantised(weights, bits), weights);
    }
    for (const float tiny : {2e-8F, 2e-12F, 1e-40F}) {
      CHECK_EQ(requantised(std::vector(32, tiny), bits), std::vector(32, 0.0F));
    }
    for (const float huge : {1e8F, -3e38F}) {
      CHECK_REFUSED(requantised(std::vector(32, huge), bits), "is too large to be quantised");
    }
  }
}

}  // namespace
}  // namespace stagewise::test
