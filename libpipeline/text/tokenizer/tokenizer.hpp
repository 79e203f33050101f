#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libpipeline/text/tokenizer/token.hpp"

/// Between text and tokens, as a Hugging Face `tokenizer.json` describes. docs/text.md says what
/// such a file may hold.
namespace stagewise::text {

/// A model's input: tokens, and for each the type id that tells the texts of a pair apart.
struct Encoding {
  std::vector<Token> tokens = {};
  std::vector<std::int32_t> type_ids = {};
};

/// How the rows of a batch are filled to one length.
struct Padding {
  Token token = 0;
  std::int32_t type_id = 0;
  bool is_left = false;
};

/// Cheap to copy, immutable, and safe to share among threads. Text that is not UTF-8 is refused.
class Tokenizer {
 public:
  /// Errors name the file.
  static Tokenizer read(const std::filesystem::path& file);
  static Tokenizer parse(std::string_view json);

  /// With the post-processor's tokens, such as a first <s>. It neither truncates nor pads.
  std::vector<Token> encode(std::string_view text) const;

  /// For a rendered chat, and so without the post-processor's tokens. The sorted `literal` ranges
  /// hold what users wrote: a special token that overlaps one is encoded as ordinary text.
  std::vector<Token> encode_chat(std::string_view text, std::span<const Range> literal) const;

  /// One text or a pair, truncated so that it has at most `max_length` tokens with the
  /// post-processor's.
  Encoding encode_input(std::string_view text, std::optional<std::string_view> pair,
                        std::optional<std::size_t> max_length) const;

  /// Ids outside the vocabulary give nothing, since models pad their vocabularies.
  std::string decode(std::span<const Token> tokens, bool skips_special = true) const;

  std::optional<Token> find(std::string_view token) const;
  /// In the order of their ids.
  std::vector<std::string> special_tokens() const;
  /// One more than the highest id.
  std::size_t size() const;

  /// The length that the file asks to truncate to.
  std::optional<std::size_t> max_length() const;
  Padding padding() const;

 private:
  friend class StreamDecoder;
  struct Parts;

  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

}  // namespace stagewise::text
