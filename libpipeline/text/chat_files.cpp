#include "libpipeline/text/chat_files.hpp"

#include <nlohmann/json.hpp>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "libpipeline/io/json_document.hpp"
#include "libpipeline/io/text_file.hpp"

namespace stagewise::text {
namespace {

using TemplateSources = std::map<std::string, TemplateSource>;

/// A dangling link counts, so that a model whose download broke off gets an error.
bool is_listed(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(file, ignored));
}

/// An empty object if there is no such file.
nlohmann::json chat_settings_in(const std::filesystem::path& file) {
  if (!is_listed(file)) {
    return nlohmann::json::object();
  }
  return with_context(naming(file), [&] {
    nlohmann::json settings = io::parse_json(io::read_text(file));
    if (!settings.is_object()) {
      fail("it is not a JSON object");
    }
    return settings;
  });
}

TemplateSource template_in(const std::filesystem::path& file) {
  try {
    return {file, io::read_text(file)};
  } catch (const Error& error) {
    return {.file = file, .error = error.what()};
  }
}

TemplateSources templates_in_own_files(const std::filesystem::path& folder) {
  TemplateSources templates;
  if (const auto file = folder / "chat_template.jinja"; is_listed(file)) {
    templates["default"] = template_in(file);
  }
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(folder / "additional_chat_templates", ignored)) {
    if (entry.path().extension() == ".jinja") {
      templates[entry.path().stem()] = template_in(entry.path());
    }
  }
  return templates;
}

/// Null unless `object` is an object with a string under that key.
const std::string* string_under(const nlohmann::json& object, const char* key) {
  return object.contains(key) ? object[key].get_ptr<const std::string*>() : nullptr;
}

TemplateSources templates_in_settings(const nlohmann::json& settings,
                                      const std::filesystem::path& file) {
  const auto found = settings.find("chat_template");
  if (found == settings.end() || found->is_null()) {
    return {};
  }
  if (found->is_string()) {
    return {{"default", {file, found->get<std::string>()}}};
  }
  TemplateSources templates;
  for (const auto& entry : found->items()) {
    const std::string* const name = string_under(entry.value(), "name");
    const std::string* const text = string_under(entry.value(), "template");
    if (found->is_object() && entry.value().is_string()) {
      templates[entry.key()] = {file, entry.value().get<std::string>()};
    } else if (name != nullptr && text != nullptr) {
      templates[*name] = {file, *text};
    } else {
      return {{"default",
               {file, "", "\"chat_template\" is neither a string nor a list of named templates"}}};
    }
  }
  return templates;
}

/// A token is a string, or an object with the string as its "content". A null removes one.
void add_special_tokens(const nlohmann::json& settings, std::map<std::string, std::string>& tokens,
                        std::string_view suffix = "_token") {
  for (const auto& entry : settings.items()) {
    if (!entry.key().ends_with(suffix)) {
      continue;
    }
    if (entry.value().is_string()) {
      tokens[entry.key()] = entry.value().get<std::string>();
    } else if (const std::string* const content = string_under(entry.value(), "content")) {
      tokens[entry.key()] = *content;
    } else {
      tokens.erase(entry.key());
    }
  }
  const auto extra = settings.find("extra_special_tokens");
  if (!suffix.empty() && extra != settings.end() && extra->is_object()) {
    add_special_tokens(*extra, tokens, "");
  }
}

}  // namespace

ChatFiles read_chat_files(const std::filesystem::path& folder) {
  const auto config_file = folder / "tokenizer_config.json";
  const nlohmann::json config = chat_settings_in(config_file);
  ChatFiles files{templates_in_own_files(folder)};
  if (files.templates.empty()) {
    const auto file = folder / "chat_template.json";
    files.templates = templates_in_settings(chat_settings_in(file), file);
  }
  if (files.templates.empty()) {
    files.templates = templates_in_settings(config, config_file);
  }
  add_special_tokens(config, files.special_tokens);
  // transformers reads the older file only beside a configuration of the older kind.
  if (!files.templates.empty() && !config.contains("added_tokens_decoder")) {
    add_special_tokens(chat_settings_in(folder / "special_tokens_map.json"), files.special_tokens);
  }
  return files;
}

}  // namespace stagewise::text
