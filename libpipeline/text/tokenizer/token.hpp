#pragma once

#include <cstddef>
#include <cstdint>

/// The two words that all code on text shares.
namespace stagewise::text {

/// A place in a tokenizer's vocabulary.
using Token = std::int32_t;

/// A part of a text, in bytes.
struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;
};

}  // namespace stagewise::text
