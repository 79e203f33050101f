#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "libpipeline/text/tokenizer/field.hpp"

/// The first stage of encoding, which rewrites text: into lower case, without accents, and so on.
namespace stagewise::text {

/// What later stages must know of where a byte came from.
struct Origin {
  /// It stems from the first character of the whole input.
  bool is_first = false;
  /// It stems from a literal range of a chat.
  bool is_literal = false;
};

/// Valid UTF-8, with the origin of each byte.
struct TracedText {
  void append(std::string_view more, Origin origin);
  void append(const TracedText& other, Range range);
  bool has_literal(Range range) const;
  /// For what replaces a range that is not empty.
  Origin origin_of(Range range) const {
    return {origins[range.begin].is_first, has_literal(range)};
  }

  std::string bytes = {};
  std::vector<Origin> origins = {};
};

using Normalizer = std::function<TracedText(const TracedText&)>;

/// A missing field gives a normalizer that changes nothing.
Normalizer read_normalizer(const Field& field);

/// Unicode's NFD, or with the flags NFC, NFKD or NFKC.
Normalizer normal_form(bool composes, bool is_compatible);
/// SentencePiece's table of replacements.
Normalizer read_precompiled(const Field& field);

}  // namespace stagewise::text
