#pragma once

#include <cstdint>
#include <filesystem>
#include <stagewise/generation.hpp>

/// Turning a Hugging Face folder of safetensors into an ONNX decoder, for text generation to load.
namespace stagewise::checkpoint {

struct Conversion {
  Weights weights = Weights::AsStored;
  /// The most tokens of a sequence; 0 for the model's own limit.
  std::int64_t context = 0;
};

/// Whether the folder has a config.json and safetensors.
bool is_checkpoint(const std::filesystem::path& folder);

struct Converted {
  /// An ONNX file, with its weights in a file beside it.
  std::filesystem::path model;
  std::int64_t context;
};

/// Makes the model in a folder under `cache`, unless it is there already. Any number of threads
/// and processes may share a cache. Errors name the file and the cause.
Converted convert(const std::filesystem::path& folder, const Conversion& conversion,
                  const std::filesystem::path& cache);

}  // namespace stagewise::checkpoint
