#pragma once

#include <stagewise/pipeline.hpp>

#include "libpipeline/checkpoint/conversion.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/tiny_model.hpp"

/// Converting tiny models and running them, for the tests of this folder.
namespace stagewise::test {

using Tokens = std::vector<std::int64_t>;

inline Tokens some_tokens(std::int64_t count) {
  Tokens tokens;
  for (std::int64_t at = 0; at < count; ++at) {
    tokens.push_back((at * at * 7 + at * 31 + 5) % tiny_vocabulary);
  }
  return tokens;
}

/// A tiny model's folder, with a cache beside it.
struct TinyCheckpoint {
  explicit TinyCheckpoint(const TinyModel& wanted = {.layers = 1}) : model(wanted) {
    write_tiny_model(folder, model);
  }

  checkpoint::Converted convert(const checkpoint::Conversion& conversion = {}) const {
    return checkpoint::convert(folder, conversion, cache);
  }

  /// The request for `tokens`, after the step that gave `before`, if any.
  Tensors request(const Tokens& tokens, const Tensors& before = {}) const {
    const std::int64_t past = before.empty() ? 0 : before.at("present.0.key").shape()[2];
    const std::int64_t total = past + std::ssize(tokens);
    Tensors inputs{{"input_ids", Tensor::of({1, std::ssize(tokens)}, tokens)},
                   {"attention_mask", Tensor::of({1, total}, Tokens(total, 1))}};
    for (std::int64_t layer = 0; layer < model.layers; ++layer) {
      for (const char* const kind : {"key", "value"}) {
        inputs[fmt::format("past_key_values.{}.{}", layer, kind)] =
            past > 0 ? before.at(fmt::format("present.{}.{}", layer, kind))
                     : Tensor(ElementType::Float32, {1, model.kv_heads, 0, model.head_size()});
      }
    }
    return inputs;
  }

  Tensor logits(const Tokens& tokens, const checkpoint::Conversion& conversion = {}) const {
    return load(convert(conversion).model, {.stages = 1}).run(request(tokens)).at("logits");
  }

  void replace_weights(const Tensors& weights) const {
    write_file(folder / "model.safetensors", safetensors_of(weights));
  }

  TinyModel model;
  Folder root;
  std::filesystem::path folder = root / "model";
  std::filesystem::path cache = root / "cache";
};

/// The largest difference between two tensors of float32.
inline float largest_gap(const Tensor& one, const Tensor& other) {
  REQUIRE_EQ(one.shape(), other.shape());
  float largest = 0;
  for (std::int64_t at = 0; at < one.size(); ++at) {
    const float gap = std::abs(one.values<float>()[at] - other.values<float>()[at]);
    largest = std::isnan(gap) ? HUGE_VALF : std::max(largest, gap);
  }
  return largest;
}

}  // namespace stagewise::test
