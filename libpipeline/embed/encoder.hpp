#pragma once

#include <stagewise/pipeline.hpp>

/// Embedding and reranking models, from folders as the Hugging Face tools leave them, for the
/// server. docs/embeddings.md says how a folder is read.
namespace stagewise::embed {

enum class Task : std::uint8_t { Embedding, Reranking };

/// Whether it has tokenizer.json and an ONNX model, and nothing that marks a language model.
bool is_encoder_folder(const std::filesystem::path& folder);

/// A loaded folder. Any number of threads may use it.
class Encoder {
 public:
  /// One request for `pipeline()`.
  struct Input {
    Tensors tensors;
    /// With the prompt's and the special ones.
    std::int64_t tokens = 0;
    bool is_truncated = false;
  };

  /// Errors name the file. A folder that asks for something that we lack is refused. It
  /// runs one or two short trial requests, which count in the pipeline's metrics.
  Encoder(const std::filesystem::path& folder, const Options& options);
  Encoder(Encoder&& other) noexcept;
  Encoder& operator=(Encoder&& other) noexcept;
  ~Encoder();

  Task task() const;
  std::int64_t max_tokens() const;
  /// The size of a result, which for reranking is 1.
  std::int64_t dimensions() const;

  /// One text, or for reranking the query and a document; cut to `max_tokens()`. It throws for
  /// bad text.
  Input prepare(std::string_view text, std::optional<std::string_view> pair = {}) const;
  /// Takes one request for each `Input`, and batches those of a like length.
  Pipeline& pipeline();
  /// From one request's outputs: the embedding, or the one score, from 0 to 1. It throws if
  /// the model gave an infinity or a NaN.
  std::vector<float> result(const Tensors& outputs) const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace stagewise::embed
