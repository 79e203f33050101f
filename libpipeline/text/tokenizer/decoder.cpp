#include "libpipeline/text/tokenizer/decoder.hpp"

#include <charconv>
#include <optional>
#include <utility>

#include "graph/base/error.hpp"
#include "libpipeline/text/tokenizer/pattern.hpp"
#include "libpipeline/text/tokenizer/pre_tokenizer.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

using Spellings = std::vector<std::string>;
/// Rewrites the next spellings in place.
using DecoderStep = std::function<void(Spellings&, bool is_last)>;

/// A step that calls `rule(spelling, is_first)` on each.
template <typename Rule>
DecoderStep by_token(Rule rule) {
  return [rule = std::move(rule), is_first = true](Spellings& spellings, bool) mutable {
    for (std::string& spelling : spellings) {
      rule(spelling, std::exchange(is_first, false));
    }
  };
}

void replace_all(std::string& text, std::string_view old, std::string_view content) {
  for (std::size_t place = text.find(old); place != std::string::npos;
       place = text.find(old, place + content.size())) {
    text.replace(place, old.size(), content);
  }
}

/// Takes the bytes out of `held`, but for an unfinished character that may yet go on.
std::string release(std::string& held, bool is_last) {
  std::string ready = held.substr(0, held.size() - (is_last ? 0 : unfinished_size(held)));
  held.erase(0, ready.size());
  return ready;
}

DecoderStep byte_level_step() {
  return [held = std::string()](Spellings& spellings, bool is_last) mutable {
    for (const std::string& spelling : spellings) {
      held += from_byte_alphabet(spelling);
    }
    spellings = {repaired(release(held, is_last))};
  };
}

/// The byte that a spelling such as <0x0A> stands for.
std::optional<char> fallback_byte(std::string_view spelling) {
  unsigned char byte = 0;
  const char* const text = spelling.data();
  if (spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>') &&
      std::from_chars(text + 3, text + 5, byte, 16).ptr == text + 5) {
    return static_cast<char>(byte);
  }
  return std::nullopt;
}

DecoderStep byte_fallback_step() {
  return [held = std::string()](Spellings& spellings, bool is_last) mutable {
    Spellings result;
    const auto flush = [&](bool ends_run) {
      const std::string run = release(held, ends_run);
      if (valid_size(run) < run.size()) {
        result.insert(result.end(), run.size(), std::string(replacement_character));
      } else if (!run.empty()) {
        result.push_back(run);
      }
    };
    for (std::string& spelling : spellings) {
      if (const std::optional<char> byte = fallback_byte(spelling)) {
        held += *byte;
      } else {
        flush(true);
        result.push_back(std::move(spelling));
      }
    }
    flush(is_last);
    spellings = std::move(result);
  };
}

/// Once tokens are fused, the spellings are parts of one text, and only its start is stripped.
DecoderStep read_strip_step(const Field& field, bool is_fused) {
  const std::string content = field["content"].character();
  const std::size_t start = field["start"].count();
  const std::size_t stop = field["stop"].count();
  if (is_fused && stop > 0) {
    field.refuse("stripping the end of fused tokens is not supported");
  }
  return by_token([=, left = start](std::string& spelling, bool) mutable {
    std::string_view rest = spelling;
    for (; left > 0 && rest.starts_with(content); --left) {
      rest.remove_prefix(content.size());
    }
    for (std::size_t count = 0; count < stop && rest.ends_with(content); ++count) {
      rest.remove_suffix(content.size());
    }
    if (!is_fused || !rest.empty()) {
      left = is_fused ? 0 : start;
    }
    spelling = std::string(rest);
  });
}

DecoderStep read_word_piece_step(const Field& field) {
  return by_token([prefix = field["prefix"].text("##"), cleans = field["cleanup"].flag(true)](
                      std::string& spelling, bool is_first) {
    if (!is_first) {
      spelling = spelling.starts_with(prefix) ? spelling.substr(prefix.size()) : " " + spelling;
    }
    if (cleans) {
      replace_all(spelling, " ' ", "'");
      replace_all(spelling, " do not", " don't");
      for (const std::string_view spaced :
           {" .", " ?", " !", " ,", " n't", " 'm", " 's", " 've", " 're"}) {
        replace_all(spelling, spaced, spaced.substr(1));
      }
    }
  });
}

/// The suffix that ends a word becomes a space once another token follows.
DecoderStep read_suffix_step(const Field& field) {
  const std::string suffix = field["suffix"].text();
  if (suffix.empty()) {
    field["suffix"].refuse("it is empty");
  }
  return by_token([suffix, ended_word = false](std::string& spelling, bool) mutable {
    const bool needs_space = std::exchange(ended_word, spelling.ends_with(suffix));
    spelling.resize(spelling.size() - (ended_word ? suffix.size() : 0));
    replace_all(spelling, suffix, " ");
    spelling.insert(0, needs_space ? " " : "");
  });
}

/// A step that must see each token by itself.
DecoderStep read_token_step(const Field& field) {
  const std::string type = field["type"].text();
  if (type == "ByteLevel") {
    return byte_level_step();
  }
  if (type == "ByteFallback") {
    return byte_fallback_step();
  }
  if (type == "WordPiece") {
    return read_word_piece_step(field);
  }
  if (type == "BPEDecoder") {
    return read_suffix_step(field);
  }
  if (type == "Replace") {
    return by_token(
        [pattern = Pattern::read(field["pattern"]), content = field["content"].text()](
            std::string& spelling, bool) { spelling = pattern.replace(spelling, content); });
  }
  if (type == "Metaspace") {
    return by_token([mark = field["replacement"].character(), scheme = read_prepend_scheme(field)](
                        std::string& spelling, bool is_first) {
      replace_all(spelling, mark, is_first && scheme != PrependScheme::Never ? "" : " ");
    });
  }
  field.refuse_type();
}

}  // namespace

Decoder read_decoder(const Field& field) {
  std::vector<DecoderStep> steps;
  if (!field) {
    steps.push_back(by_token(
        [](std::string& spelling, bool is_first) { spelling.insert(0, is_first ? "" : " "); }));
  }
  bool is_fused = false;
  for (const Field& step : field.steps("decoders")) {
    const std::string type = step["type"].text();
    if (type == "Strip") {
      steps.push_back(read_strip_step(step, is_fused));
    } else if (type != "Fuse") {
      steps.push_back(read_token_step(step));
      if (is_fused) {
        step.refuse(quote(type) + " is not supported after tokens are fused");
      }
    }
    is_fused = is_fused || type == "Fuse" || type == "ByteLevel";
  }
  return [steps = std::move(steps)](Spellings spellings, bool is_last) {
    for (const DecoderStep& step : steps) {
      step(spellings, is_last);
    }
    return joined(spellings, "");
  };
}

}  // namespace stagewise::text
