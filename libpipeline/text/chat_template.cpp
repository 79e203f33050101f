#include "libpipeline/text/chat_template.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graph/base/error.hpp"
#include "libpipeline/text/chat_files.hpp"
#include "libpipeline/text/jinja/operators.hpp"
#include "libpipeline/text/jinja/template.hpp"

namespace stagewise::text {
namespace {

/// A template may build a special token from these. Any other role stays text, or a role such as
/// "end" could forge the token "<|end|>".
constexpr std::string_view usual_roles =
    "system developer user human assistant model tool function ipython observation";

/// A template, or the error that reading or parsing it gave.
struct ParsedTemplate {
  std::filesystem::path file;
  std::optional<jinja::Template> parsed;
  std::string error;
};

ParsedTemplate parse_or_keep_error(const TemplateSource& source) {
  if (!source.error.empty()) {
    return {source.file, std::nullopt, source.error};
  }
  // It would drop the whole conversation. Most likely a copy or a download has failed.
  if (source.text.empty()) {
    return {source.file, std::nullopt, "it is empty"};
  }
  try {
    return {source.file, jinja::Template(source.text)};
  } catch (const Error& error) {
    return {source.file, std::nullopt, error.what()};
  }
}

/// Templates read a message's reasoning under two names, and transformers fills in both.
void alias_reasoning(jinja::Entries& fields) {
  const jinja::Value thinking("thinking");
  for (const char* const name : {"reasoning_content", "thinking", "reasoning"}) {
    if (const jinja::Value* const found = find_entry(fields, jinja::Value(name))) {
      const jinja::Value reasoning = *found;
      jinja::Entries aliased{{thinking, reasoning}};
      for (const auto& [key, value] : fields) {
        if (equal(key, thinking)) {
          aliased[0].second = value;
        } else {
          aliased.emplace_back(key, value);
        }
      }
      set_entry(aliased, jinja::Value("reasoning_content"), reasoning);
      fields = std::move(aliased);
      return;
    }
  }
}

jinja::Value message_value(const nlohmann::ordered_json& message) {
  if (!message.is_object()) {
    fail("it is not an object");
  }
  jinja::Entries fields = jinja::from_json(message, true).entries();
  // transformers drops null fields, which many templates would print as "None".
  std::erase_if(fields, [](const auto& field) { return field.second.is(jinja::Kind::None); });
  for (auto& [key, value] : fields) {
    if (key.text().view() == "role" && value.is_string() &&
        jinja::is_among(value.text().view(), usual_roles)) {
      value = jinja::Value(value.text().view());
    }
  }
  alias_reasoning(fields);
  return jinja::Value(std::move(fields));
}

jinja::Value conversation_value(const nlohmann::ordered_json& messages) {
  if (!messages.is_array() || messages.empty()) {
    fail("a chat needs a list of at least one message");
  }
  jinja::Items items;
  for (const auto& message : messages) {
    items.push_back(with_context([&] { return fmt::format("message {}: ", items.size() + 1); },
                                 [&] { return message_value(message); }));
  }
  return jinja::Value(std::move(items));
}

jinja::Value variable_value(const std::string& name, const nlohmann::ordered_json& json) {
  if (name == "messages" ||
      (name == "continue_final_message" && json != false && !json.is_null())) {
    fail("it is not supported");
  }
  const auto is_object = [](const nlohmann::ordered_json& item) { return item.is_object(); };
  if ((name == "tools" || name == "documents") && !json.is_null() &&
      !(json.is_array() && std::all_of(json.begin(), json.end(), is_object))) {
    fail("it is not a list of objects");
  }
  return jinja::from_json(json, !name.ends_with("_token"));
}

}  // namespace

struct ChatTemplate::Contents {
  std::map<std::string, ParsedTemplate> templates;
  /// The variables that a caller need not give.
  jinja::Entries defaults;

  const ParsedTemplate& choose(bool has_tools) const {
    const auto found =
        templates.find(has_tools && templates.contains("tool_use") ? "tool_use" : "default");
    if (found == templates.end()) {
      fail("the model has no chat template named \"default\", only {}", quote_keys(templates));
    }
    return found->second;
  }
};

std::optional<ChatTemplate> ChatTemplate::read(const std::filesystem::path& folder) {
  const ChatFiles files = read_chat_files(folder);
  if (files.templates.empty()) {
    return std::nullopt;
  }
  auto contents = std::make_shared<Contents>();
  for (const auto& [name, source] : files.templates) {
    // No other is ever chosen, so only its name is kept.
    const bool is_used = name == "default" || name == "tool_use";
    contents->templates[name] = is_used ? parse_or_keep_error(source) : ParsedTemplate();
  }
  contents->defaults = {{jinja::Value("tools"), jinja::Value::none()},
                        {jinja::Value("documents"), jinja::Value::none()},
                        {jinja::Value("add_generation_prompt"), jinja::Value::of_bool(false)}};
  for (const auto& [name, token] : files.special_tokens) {
    contents->defaults.emplace_back(jinja::Value(name), jinja::Value(token));
  }
  return ChatTemplate(std::move(contents));
}

RenderedChat ChatTemplate::render(const nlohmann::ordered_json& messages,
                                  const nlohmann::ordered_json& variables) const {
  if (!variables.is_object() && !variables.is_null()) {
    fail("the variables of a chat template must be an object");
  }
  // The first entry of a name is the one that counts.
  jinja::Entries all{{jinja::Value("messages"), conversation_value(messages)}};
  for (const auto& entry : variables.items()) {
    all.emplace_back(jinja::Value(entry.key()), within("variable", entry.key(), [&] {
                       return variable_value(entry.key(), entry.value());
                     }));
  }
  all.insert(all.end(), contents_->defaults.begin(), contents_->defaults.end());

  const ParsedTemplate& chosen =
      contents_->choose(variables.contains("tools") && !variables["tools"].is_null());
  const auto origin = [&] {
    return fmt::format("the chat template in {}: ", printable(chosen.file.string()));
  };
  return with_context(origin, [&] {
    if (!chosen.parsed) {
      fail("{}", chosen.error);
    }
    const jinja::Text text = chosen.parsed->render(all);
    return RenderedChat{std::string(text.view()), text.literal_ranges()};
  });
}

}  // namespace stagewise::text
