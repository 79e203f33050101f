#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

/// Turning a Hugging Face folder of safetensors into an ONNX decoder, for text generation to load.
namespace stagewise::checkpoint {

enum class WeightFormat : std::uint8_t { Float32, BFloat16, Q8, Q4 };

struct Conversion {
  /// Absent: as they are stored, which loses nothing.
  std::optional<WeightFormat> weights;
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
