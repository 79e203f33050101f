#pragma once

#include <functional>
#include <string>
#include <vector>

#include "libpipeline/text/tokenizer/field.hpp"

/// Turning the spellings of tokens back into text, all at once or as they arrive.
namespace stagewise::text {

/// Takes the next spellings, and gives the text that they add, in valid UTF-8. Unless they are the
/// last, it holds back the bytes of an unfinished character. It remembers what it has seen, so each
/// text is decoded by a copy of its own.
using Decoder = std::function<std::string(std::vector<std::string> spellings, bool is_last)>;

/// A missing field gives one that puts spaces between tokens.
Decoder read_decoder(const Field& field);

}  // namespace stagewise::text
