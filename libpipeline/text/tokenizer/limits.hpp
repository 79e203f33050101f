#pragma once

#include <cstdint>

/// What tokenizers refuse. docs/text.md lists the same figures.
namespace stagewise::limits {

/// One more than the highest id that a tokenizer may have.
inline constexpr int vocabulary = 1 << 22;
/// Steps in a tokenizer's normalizer, pre-tokenizer, post-processor or decoder.
inline constexpr int tokenizer_steps = 256;
/// One text that is tokenized.
inline constexpr std::int64_t text_bytes = std::int64_t{64} << 20;

}  // namespace stagewise::limits
