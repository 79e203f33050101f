#pragma once

#include <nlohmann/json.hpp>

#include "libpipeline/text/jinja/template.hpp"
#include "tests/support/checks.hpp"

/// Rendering small templates in tests. The expected texts are those that jinja2 3.1.6 gives in the
/// environment of transformers.
namespace stagewise::test {

/// Every string among these variables is literal.
inline text::jinja::Text render_sample(std::string_view source,
                                       std::int64_t steps = text::jinja::most_steps) {
  static const auto variables = nlohmann::ordered_json::parse(R"({
    "word": "héllo", "padded": " a,b \n", "quoted": "a\"b\n", "numbers": [3, 1, 2],
    "record": {"b": 1, "a": [1.5, null, true], "items": "own"},
    "people": [{"name": "bo", "age": 30}, {"name": "Al", "age": 20}, {"age": 30}]})");
  return text::jinja::Template(source).render(text::jinja::from_json(variables, true).entries(),
                                              steps);
}

inline std::string rendered(std::string_view source) {
  return std::string(render_sample(source).view());
}

/// The text, with «» around each range.
inline std::string with_ranges(const std::string& text,
                               const std::vector<std::pair<std::size_t, std::size_t>>& ranges) {
  std::string result;
  std::size_t copied = 0;
  for (const auto& [begin, end] : ranges) {
    result += text.substr(copied, begin - copied) + "«" + text.substr(begin, end - begin) + "»";
    copied = end;
  }
  return result + text.substr(copied);
}

}  // namespace stagewise::test
