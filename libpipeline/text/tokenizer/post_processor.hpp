#pragma once

#include <array>

#include "libpipeline/text/tokenizer/field.hpp"
#include "libpipeline/text/tokenizer/tokenizer.hpp"

/// The last stage of encoding, which truncates and then adds tokens such as [CLS] and [SEP].
namespace stagewise::text {

/// The tokens of one text, or of each text of a pair.
using Sequences = std::vector<std::vector<Token>>;

class PostProcessor {
 public:
  /// From the whole file. All tokens that it adds must be below `vocabulary_size`.
  PostProcessor(const Field& file, std::size_t vocabulary_size);

  Encoding apply(Sequences sequences, std::optional<std::size_t> max_length) const;

 private:
  /// A place in a template: for one of the sequences, or else for fixed tokens.
  struct Slot {
    std::optional<std::size_t> sequence = {};
    std::vector<Token> tokens = {};
    std::int32_t type_id = 0;
  };
  using Template = std::vector<Slot>;

  /// Which text of a pair loses tokens.
  enum class Strategy : std::uint8_t { LongestFirst, OnlyFirst, OnlySecond };

  static Template read_template(const Field& slots, const Field& special_tokens);
  void read_step(const Field& step);
  void truncate(Sequences& sequences, std::size_t room) const;

  /// For one text, and for a pair.
  std::array<Template, 2> templates_;
  Strategy strategy_ = Strategy::LongestFirst;
  bool truncates_left_ = false;
};

}  // namespace stagewise::text
