#pragma once

#include <string>
#include <string_view>

/// Tokenizer files hold regular expressions for Oniguruma, and `Pattern` runs them with PCRE2.
namespace stagewise::text {

/// An expression that means to PCRE2 what this one means to Oniguruma. Throws for a construct that
/// the two take differently and that has no translation here.
std::string to_pcre_dialect(std::string_view expression);

}  // namespace stagewise::text
