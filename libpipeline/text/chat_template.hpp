#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

/// Turns a conversation into the prompt that a model was trained on, as transformers'
/// `apply_chat_template` does. See docs/chat-templates.md.
namespace stagewise::text {

struct RenderedChat {
  std::string text;
  /// The sorted byte ranges [begin, end) of `text` that came from the caller's strings, and not
  /// from the template. The tokenizer must match no special token that overlaps one. The usual
  /// roles are left out, since templates build tokens such as "<|user|>" from them.
  std::vector<std::pair<std::size_t, std::size_t>> literal;
};

/// Cheap to copy, immutable and thread-safe.
class ChatTemplate {
 public:
  /// From a model's folder as transformers saves it; nothing if that has no template. A template
  /// that cannot be parsed fails only when it is rendered. A broken JSON file fails here.
  static std::optional<ChatTemplate> read(const std::filesystem::path& folder);

  /// `messages` is an array of objects. `variables` is null, or an object with such keys as
  /// `tools`, `enable_thinking` and `add_generation_prompt`, which is false unless it is given.
  RenderedChat render(const nlohmann::ordered_json& messages,
                      const nlohmann::ordered_json& variables) const;

 private:
  struct Contents;

  explicit ChatTemplate(std::shared_ptr<const Contents> contents)
      : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
};

}  // namespace stagewise::text
