#include "libpipeline/text/tokenizer/pre_tokenizer.hpp"

#include "libpipeline/text/tokenizer/limits.hpp"
#include "libpipeline/text/tokenizer/pattern.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

/// What becomes of the matches at which a word is split.
enum class Behavior : std::uint8_t {
  Removed,
  Isolated,
  MergedWithPrevious,
  MergedWithNext,
  Contiguous
};

Behavior read_behavior(const Field& field) {
  return static_cast<Behavior>(
      field.choice({"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"}));
}

/// Whether two neighbouring spans stay in one word.
bool stay_together(Behavior behavior, bool left_matches, bool right_matches) {
  return (behavior == Behavior::MergedWithPrevious && !left_matches && right_matches) ||
         (behavior == Behavior::MergedWithNext && left_matches && !right_matches) ||
         (behavior == Behavior::Contiguous && left_matches == right_matches);
}

PreTokenizer splitting(Pattern pattern, Behavior behavior, bool inverts = false) {
  return [pattern = std::move(pattern), behavior, inverts](Word word, const WordSink& sink) {
    Range open;
    bool last_matched = false;
    const auto close = [&] {
      if (open.begin < open.end && (behavior != Behavior::Removed || !last_matched)) {
        sink(word.part(open));
      }
    };
    pattern.scan(word.text, [&](Range span, bool is_match) {
      if (!stay_together(behavior, last_matched, is_match != inverts)) {
        close();
        open.begin = span.begin;
      }
      open.end = span.end;
      last_matched = is_match != inverts;
    });
    close();
  };
}

PreTokenizer chained(PreTokenizer first, PreTokenizer second) {
  return [first = std::move(first), second = std::move(second)](Word word, const WordSink& sink) {
    first(word, [&](Word part) { second(part, sink); });
  };
}

void leave_whole(Word word, const WordSink& sink) {
  sink(word);
}

PreTokenizer at_white_space() {
  return splitting(Pattern::regex(R"(\s+)"), Behavior::Removed);
}

/// All of ASCII's signs count, though Unicode calls some of them symbols.
PreTokenizer at_punctuation(Behavior behavior) {
  return splitting(Pattern::regex(R"([\p{P}$+<=>^`|~])"), behavior);
}

/// Passes on what `rewrite` makes of a word's text. It must treat each start of a text alike.
void pass_rewritten(Word word, const WordSink& sink, const auto& rewrite) {
  const std::string text = rewrite(word.text);
  limits::require_text_fits(text.size());
  sink({text, word.head > 0 ? rewrite(word.text.substr(0, word.head)).size() : 0});
}

PreTokenizer read_byte_level(const Field& field) {
  PreTokenizer steps = [](Word word, const WordSink& sink) {
    pass_rewritten(word, sink, to_byte_alphabet);
  };
  if (field["use_regex"].flag(true)) {
    const Pattern gpt2 = Pattern::regex(
        R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
    steps = chained(splitting(gpt2, Behavior::Isolated), steps);
  }
  const auto add_space = [](Word word, const WordSink& sink) {
    pass_rewritten(word, sink, [](std::string_view text) {
      return std::string(text.starts_with(' ') ? "" : " ").append(text);
    });
  };
  return field["add_prefix_space"].flag(true) ? chained(add_space, steps) : steps;
}

PreTokenizer read_metaspace(const Field& field) {
  const std::string mark = field["replacement"].character();
  PreTokenizer marking = [mark, scheme = read_prepend_scheme(field), space = Pattern::literal(" ")](
                             Word word, const WordSink& sink) {
    const bool prepends =
        scheme == PrependScheme::Always || (scheme == PrependScheme::First && word.head > 0);
    pass_rewritten(word, sink, [&](std::string_view text) {
      std::string marked = space.replace(text, mark);
      return prepends && !marked.starts_with(mark) ? mark + marked : marked;
    });
  };
  return field["split"].flag(true)
             ? chained(marking, splitting(Pattern::literal(mark), Behavior::MergedWithNext))
             : marking;
}

PreTokenizer read_pre_tokenizer_step(const Field& field) {
  const std::string type = field["type"].text();
  if (type == "ByteLevel") {
    return read_byte_level(field);
  }
  if (type == "Metaspace") {
    return read_metaspace(field);
  }
  if (type == "Split") {
    return splitting(Pattern::read(field["pattern"]), read_behavior(field["behavior"]),
                     field["invert"].flag(false));
  }
  if (type == "Digits") {
    const bool isolates = field["individual_digits"].flag(false);
    return splitting(Pattern::regex(R"(\p{N})"),
                     isolates ? Behavior::Isolated : Behavior::Contiguous);
  }
  if (type == "Punctuation") {
    return at_punctuation(field["behavior"] ? read_behavior(field["behavior"])
                                            : Behavior::Isolated);
  }
  if (type == "BertPreTokenizer") {
    return chained(at_white_space(), at_punctuation(Behavior::Isolated));
  }
  if (type == "WhitespaceSplit") {
    return at_white_space();
  }
  if (type == "Whitespace") {
    // Here the two joiners are parts of words.
    return splitting(Pattern::regex(R"([\w\x{200c}\x{200d}]+|[^\w\s\x{200c}\x{200d}]+)"),
                     Behavior::Removed, true);
  }
  field.refuse_type();
}

}  // namespace

PreTokenizer read_pre_tokenizer(const Field& field) {
  PreTokenizer all = leave_whole;
  for (const Field& step : field.steps("pretokenizers")) {
    all = chained(std::move(all), read_pre_tokenizer_step(step));
  }
  return all;
}

PrependScheme read_prepend_scheme(const Field& metaspace) {
  if (!metaspace["add_prefix_space"].flag(true)) {  // The setting of older files.
    return PrependScheme::Never;
  }
  const Field scheme = metaspace["prepend_scheme"];
  return scheme ? static_cast<PrependScheme>(scheme.choice({"always", "first", "never"}))
                : PrependScheme::Always;
}

}  // namespace stagewise::text
