#pragma once

#include <stagewise/pipeline.hpp>

#include "libpipeline/serve/models/config.hpp"

namespace stagewise::serve {

/// A model whose clients send tensors, with the batches and the state that its config.pbtxt asks
/// for.
struct TensorModel {
  Pipeline pipeline;
  /// As clients are told of them: with the shapes in the file, where the shape rules give none.
  std::vector<TensorInfo> outputs;
  /// Whether the first axis of all its tensors counts as a batch.
  bool takes_batches = false;
};

/// `path` is an ONNX file or a pipeline file, or a folder that has one.
TensorModel load_tensor_model(const std::filesystem::path& path, const ModelConfig& config,
                              const Options& options);

}  // namespace stagewise::serve
