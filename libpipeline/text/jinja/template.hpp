#pragma once

#include <nlohmann/json_fwd.hpp>

#include "libpipeline/text/jinja/syntax.hpp"

/// The Jinja that chat templates use, set up as transformers sets it up. `ChatTemplate` is its
/// user, and docs/chat-templates.md says what it covers.
namespace stagewise::text::jinja {

/// Immutable, so threads may render it at the same time. Errors name the line.
class Template {
 public:
  explicit Template(std::string_view source);

  /// The keys of `variables` are strings. It takes a `Budget` of that many steps.
  Text render(const Entries& variables, std::int64_t steps = most_steps) const;

 private:
  Block root_;
};

/// All its strings and keys are literal, or none of them.
Value from_json(const nlohmann::ordered_json& json, bool is_literal);

}  // namespace stagewise::text::jinja
