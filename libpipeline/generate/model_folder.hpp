#pragma once

#include <stagewise/generation.hpp>

#include "libpipeline/text/chat_template.hpp"
#include "libpipeline/text/tokenizer/tokenizer.hpp"

namespace stagewise::generate {

/// What a language model's folder holds, whichever tool has left it.
struct ModelFolder {
  /// Converts a folder of safetensors, unless that is in the user's cache already.
  ModelFolder(const std::filesystem::path& folder, const LanguageOptions& language);

  /// The ONNX file.
  std::filesystem::path decoder;
  /// The one that was asked for, or else the model's own.
  std::int64_t context = 0;
  std::optional<text::Tokenizer> tokenizer;
  std::optional<text::ChatTemplate> chat_template;
  /// All that any of its files name as an end of text.
  std::vector<text::Token> end_tokens;
};

}  // namespace stagewise::generate
