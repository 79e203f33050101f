#pragma once

#include "graph/base/error.hpp"

/// What tokenizers refuse. docs/text.md lists the same figures.
namespace stagewise::limits {

/// One more than the highest id that a tokenizer may have.
inline constexpr int vocabulary = 1 << 22;
/// Steps in a tokenizer's normalizer, pre-tokenizer, post-processor or decoder.
inline constexpr int tokenizer_steps = 256;
/// One text, as it is given and after each step that rewrites it.
inline constexpr std::size_t text_bytes = std::size_t{64} << 20;

inline void require_text_fits(std::size_t bytes) {
  if (bytes > text_bytes) {
    fail("the text has more than {} MiB, as it is given or as the tokenizer rewrites it",
         text_bytes >> 20);
  }
}

}  // namespace stagewise::limits
