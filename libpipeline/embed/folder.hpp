#pragma once

#include "libpipeline/embed/pooling.hpp"

/// What the JSON files of an encoder's folder say, as transformers and sentence-transformers
/// write them.
namespace stagewise::embed {

/// A module of modules.json that follows the pooling.
struct Finish {
  enum class Kind : std::uint8_t { Normalize, Dense };

  Kind kind = Kind::Normalize;
  /// Has the module's own files.
  std::filesystem::path folder = {};
};

struct EncoderFolder {
  /// Errors name the file.
  explicit EncoderFolder(std::filesystem::path folder);

  std::filesystem::path path;
  std::filesystem::path model;

  /// Whether the folder says that its model scores pairs, or that it embeds texts.
  bool is_cross_encoder = false;
  bool is_sentence_transformer = false;
  /// Whether config.json names an architecture for classifying sequences.
  bool is_classifier = false;
  /// The class that the folder names for a reranker's scores; or empty.
  std::string activation;

  std::optional<std::int64_t> max_tokens;
  /// The number of the first token's position, which only config.json can tell.
  std::optional<std::int64_t> first_position;
  bool has_token_types = true;
  /// Whether sentence-transformers lowers texts, whatever the tokenizer's normalizer does.
  bool lowers_text = false;
  /// What tokenizer_config.json says of BERT's normalizer.
  std::optional<bool> is_uncased;
  /// Goes before each text, or each query.
  std::string prompt;

  /// Empty if the folder says nothing of pooling.
  std::vector<Pooling> poolings;
  bool pools_prompt = true;
  /// Absent without modules.json.
  std::optional<std::vector<Finish>> finishes;
  /// How many of an embedding's first values are kept.
  std::optional<std::int64_t> kept_dimensions;
};

}  // namespace stagewise::embed
