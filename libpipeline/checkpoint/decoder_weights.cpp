#include "libpipeline/checkpoint/decoder_weights.hpp"

#include "graph/tensor/shape.hpp"

namespace stagewise::checkpoint {
namespace {

/// Takes each tensor out of those that are left.
struct WeightFinder {
  StoredTensor take(const std::string& name, const Shape& shape) {
    const auto entry = left.extract(name);
    if (!entry) {
      fail("tensor {} is missing", quote(name));
    }
    if (entry.mapped().shape != shape) {
      fail("tensor {} has shape {}, but config.json calls for {}", quote(name),
           to_string(entry.mapped().shape), to_string(shape));
    }
    return entry.mapped();
  }

  Projection projection(const std::string& name, std::int64_t rows, std::int64_t depth,
                        bool has_bias) {
    Projection found{.matrix = {{take(name + ".weight", {rows, depth}), 0, rows}}};
    if (has_bias) {
      found.biases = {take(name + ".bias", {rows})};
    }
    return found;
  }

  LayerWeights layer(const std::string& name) {
    const std::int64_t hidden = config.hidden;
    const std::int64_t inner = config.intermediate;
    const std::int64_t queries = config.heads * config.head_size;
    const std::int64_t keys = config.kv_heads * config.head_size;
    LayerWeights found;
    found.input_norm = take(name + "input_layernorm.weight", {hidden});
    found.mlp_norm = take(name + "post_attention_layernorm.weight", {hidden});
    if (config.has_fused_matrices) {
      const auto qkv = take(name + "self_attn.qkv_proj.weight", {queries + 2 * keys, hidden});
      found.queries.matrix = {{qkv, 0, queries}};
      found.keys.matrix = {{qkv, queries, keys}};
      found.values.matrix = {{qkv, queries + keys, keys}};
      const auto gate_up = take(name + "mlp.gate_up_proj.weight", {2 * inner, hidden});
      found.gate.matrix = {{gate_up, 0, inner}};
      found.up.matrix = {{gate_up, inner, inner}};
    } else {
      found.queries = projection(name + "self_attn.q_proj", queries, hidden, config.has_qkv_bias);
      found.keys = projection(name + "self_attn.k_proj", keys, hidden, config.has_qkv_bias);
      found.values = projection(name + "self_attn.v_proj", keys, hidden, config.has_qkv_bias);
      found.gate = projection(name + "mlp.gate_proj", inner, hidden, config.has_mlp_bias);
      found.up = projection(name + "mlp.up_proj", inner, hidden, config.has_mlp_bias);
    }
    if (config.has_head_norms) {
      found.query_norm = take(name + "self_attn.q_norm.weight", {config.head_size});
      found.key_norm = take(name + "self_attn.k_norm.weight", {config.head_size});
    }
    found.output = projection(name + "self_attn.o_proj", hidden, queries, config.has_output_bias);
    found.down = projection(name + "mlp.down_proj", hidden, inner, config.has_mlp_bias);
    // Old checkpoints have rope's frequencies too. Transformers also computes them afresh.
    left.erase(name + "self_attn.rotary_emb.inv_freq");
    return found;
  }

  Matrix table(const std::string& name) {
    return projection(name, config.vocabulary, config.hidden, false).matrix;
  }

  const Config& config;
  StoredTensors left;
};

bool have_equal_weights(const StoredTensor& one, const StoredTensor& other) {
  constexpr std::int64_t step = 1 << 20;
  const std::int64_t size = element_count(one.shape);
  std::vector<float> first;
  std::vector<float> second;
  for (std::int64_t at = 0; at < size && first == second; at += step) {
    for (const auto& [tensor, part] : {std::pair(&one, &first), {&other, &second}}) {
      part->resize(std::min(step, size - at));
      tensor->read(at, *part);
      tensor->evict(at, std::ssize(*part));
    }
  }
  return first == second;
}

/// Tied weights may be stored under either name, or under both.
Matrix tied_table(WeightFinder& finder) {
  const bool has_head = finder.left.contains("lm_head.weight");
  if (has_head && !finder.left.contains("model.embed_tokens.weight")) {
    return finder.table("lm_head");
  }
  Matrix table = finder.table("model.embed_tokens");
  if (has_head && !have_equal_weights(table[0].tensor, finder.table("lm_head")[0].tensor)) {
    fail(
        "tensor \"lm_head.weight\" differs from the embeddings, though config.json ties them; set "
        "\"tie_word_embeddings\" to false to use it");
  }
  return table;
}

}  // namespace

DecoderWeights find_weights(const Config& config, StoredTensors tensors) {
  WeightFinder finder{config, std::move(tensors)};
  DecoderWeights weights;
  if (config.is_tied) {
    weights.embeddings = tied_table(finder);
  } else {
    weights.embeddings = finder.table("model.embed_tokens");
    weights.head = finder.table("lm_head");
  }
  for (std::size_t layer = 0; layer < config.windows.size(); ++layer) {
    weights.layers.push_back(finder.layer(fmt::format("model.layers.{}.", layer)));
  }
  weights.final_norm = finder.take("model.norm.weight", {config.hidden});
  if (const std::size_t count = finder.left.size(); count > 0) {
    fail("config.json has no use for tensor {}{}", quote(finder.left.begin()->first),
         count > 1 ? fmt::format(" and {} more", count - 1) : "");
  }
  return weights;
}

}  // namespace stagewise::checkpoint
