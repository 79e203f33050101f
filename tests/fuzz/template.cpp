// Chat templates. What one renders must be UTF-8, and what it copies from a message must be
// literal.

#include "libpipeline/text/jinja/template.hpp"

#include <nlohmann/json.hpp>

#include "graph/base/text.hpp"
#include "tests/fuzz/target.hpp"

void stagewise::fuzz::try_input(std::string_view input) {
  namespace jinja = text::jinja;
  static const jinja::Value variables = jinja::from_json(nlohmann::ordered_json::parse(R"({
    "messages": [{"role": "system", "content": " § é\n"}, {"role": "user", "content": "a§b"},
                 {"role": "assistant", "content": "<think>§</think>", "tool_calls": [
                   {"function": {"name": "f", "arguments": {"§": [1, 2.5, null]}}}]}],
    "tools": [{"function": {"name": "f", "description": "§", "parameters": {"properties": {}}}}],
    "add_generation_prompt": true, "bos_token": "<s>", "eos_token": "</s>"})"),
                                                         true);
  // Messages quote the source with escapes, and "\xeb" before "ad_function" spells a sign of
  // trouble.
  if (is_unclear(legible(input))) {
    return;
  }
  const jinja::Text text = jinja::Template(input).render(variables.entries(), 100'000);

  try {
    code_points_of(text.view());
  } catch (const Error& error) {
    report(error.what());
  }
  constexpr std::string_view sign = "§";
  if (input.find(sign) != jinja::npos || input.find('\\') != jinja::npos) {
    return;  // The template can write the sign itself.
  }
  for (std::size_t place = text.view().find(sign); place != jinja::npos;
       place = text.view().find(sign, place + 1)) {
    if (!text.is_literal(place) || !text.is_literal(place + 1)) {
      report("a message's text is not literal");
    }
  }
}
