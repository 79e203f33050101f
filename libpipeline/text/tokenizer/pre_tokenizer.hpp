#pragma once

#include <functional>
#include <string_view>

#include "libpipeline/text/tokenizer/field.hpp"

/// The second stage of encoding, which cuts normalized text into the words that a model sees.
namespace stagewise::text {

struct Word {
  Word part(Range range) const {
    return {text.substr(range.begin, range.end - range.begin),
            head > range.begin ? head - range.begin : 0};
  }

  /// Valid UTF-8, and not empty.
  std::string_view text;
  /// How many of its bytes stem from the first character of the whole input.
  std::size_t head = 0;
};

/// The word's text lasts only for the call.
using WordSink = std::function<void(Word)>;
using PreTokenizer = std::function<void(Word, const WordSink&)>;

/// A missing field gives one that leaves the text whole.
PreTokenizer read_pre_tokenizer(const Field& field);

/// Where Metaspace, as a pre-tokenizer or a decoder, has a space before the text.
enum class PrependScheme : std::uint8_t { Always, First, Never };
PrependScheme read_prepend_scheme(const Field& metaspace);

}  // namespace stagewise::text
