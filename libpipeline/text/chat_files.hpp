#pragma once

#include <filesystem>
#include <map>
#include <string>

/// Finds the chat templates and the special tokens in a model's folder, for `ChatTemplate`.
namespace stagewise::text {

struct TemplateSource {
  std::filesystem::path file;
  std::string text;
  /// Why there is no text, if there is none.
  std::string error;
};

struct ChatFiles {
  /// By name, such as "default" or "tool_use".
  std::map<std::string, TemplateSource> templates;
  /// By the name of the variable, such as "bos_token".
  std::map<std::string, std::string> special_tokens;
};

/// Throws, and names the file, if one that should be JSON is not.
ChatFiles read_chat_files(const std::filesystem::path& folder);

}  // namespace stagewise::text
