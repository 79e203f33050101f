#pragma once

#include "libpipeline/checkpoint/rope.hpp"

/// What config.json says of a decoder, in the same terms for every family.
namespace stagewise::checkpoint {

struct Config {
  std::int64_t vocabulary = 0;
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;
  /// For each layer, how many tokens each one sees, itself included; absent for all before it.
  std::vector<std::optional<std::int64_t>> windows;
  float epsilon = 0;
  Rope rope;
  /// The head shares the embeddings' weights.
  bool is_tied = false;
  bool has_qkv_bias = false;
  bool has_output_bias = false;
  bool has_mlp_bias = false;
  /// Each head of the queries and of the keys is normalised.
  bool has_head_norms = false;
  /// Queries, keys and values are stored as one matrix, and so are the gate and the up projection.
  bool has_fused_matrices = false;
};

/// Refuses by name whatever would need another graph. `context` is 0 for the model's own limit.
Config parse_config(std::string_view text, std::int64_t context);

}  // namespace stagewise::checkpoint
