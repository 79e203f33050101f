#pragma once

#include "libpipeline/checkpoint/config.hpp"
#include "libpipeline/checkpoint/matrices.hpp"

/// Finding each weight of a decoder among a checkpoint's tensors, before anything is written.
namespace stagewise::checkpoint {

struct Projection {
  Matrix matrix;
  /// One for each run of the matrix's rows, or none.
  std::vector<StoredTensor> biases;
};

struct LayerWeights {
  StoredTensor input_norm;
  Projection queries;
  Projection keys;
  Projection values;
  /// Only with `Config::has_head_norms`.
  StoredTensor query_norm;
  StoredTensor key_norm;
  Projection output;
  StoredTensor mlp_norm;
  Projection gate;
  Projection up;
  Projection down;
};

struct DecoderWeights {
  Matrix embeddings;
  std::vector<LayerWeights> layers;
  StoredTensor final_norm;
  /// Empty if it is tied to the embeddings.
  Matrix head;
};

/// Refuses a tensor that is missing, misshapen or unexpected.
DecoderWeights find_weights(const Config& config, StoredTensors tensors);

}  // namespace stagewise::checkpoint
