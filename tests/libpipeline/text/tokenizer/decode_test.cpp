#include <random>

#include "libpipeline/text/tokenizer/stream_decoder.hpp"
#include "tests/libpipeline/text/tokenizer/samples.hpp"

namespace stagewise::test::tokenizers {
namespace {

/// What each token gives, and then what `finish` does.
Words streamed(const text::Tokenizer& tokenizer, const Ids& prompt, const Ids& tokens) {
  text::StreamDecoder decoder(tokenizer, prompt);
  Words pieces = mapped(tokens, [&](text::Token token) { return decoder.push(token); });
  pieces.push_back(decoder.finish());
  return pieces;
}

TEST_CASE("each family decodes") {
  const text::Tokenizer bytes = tokenizer_of(byte_level());
  CHECK_EQ(bytes.decode(Ids{257, 260, 261, -1, 258, 0xc3, 0xa9}), "the theé");
  CHECK_EQ(bytes.decode(Ids{257, 260}, false), "the<|end|>");
  CHECK_EQ(tokenizer_of(sentence_piece()).decode(Ids{1, 4, 8, 2, 3, 7}), " abé a");
  CHECK_EQ(tokenizer_of(word_piece()).decode(Ids{1, 6, 7, 8, 4, 2}), "cafes, a");
  CHECK_EQ(tokenizer_of(word_piece(), R"({"decoder": null})").decode(Ids{6, 7}), "cafe ##s");
  CHECK_EQ(tokenizer_of(unigram()).decode(Ids{2, 3, 2, 6, 1}), "a ab");
  CHECK_EQ(tokenizer_of(unigram(), R"({"decoder": {"type": "BPEDecoder", "suffix": "b"}})")
               .decode(Ids{3, 6, 5, 6}),
           "aa ca");
}

TEST_CASE("bytes that are no character become U+FFFD") {
  const text::Tokenizer bytes = tokenizer_of(byte_level());
  CHECK_EQ(bytes.decode(Ids{0xe2, 0x82, 'a', 0x82, 0xed, 0xa0}), "\uFFFDa\uFFFD\uFFFD\uFFFD");
  CHECK_EQ(tokenizer_of(sentence_piece()).decode(Ids{3, 2, 5}), "\uFFFD\uFFFDa");
}

TEST_CASE("a stream holds back an unfinished character, and nothing else") {
  const text::Tokenizer bytes = tokenizer_of(byte_level());
  CHECK_EQ(streamed(bytes, {}, {0xf0, 0x9f, 260, 0x98, 0x80, 258, 0xff, 0xc3}),
           Words{"", "", "", "", "😀", " the", "\uFFFD", "", "\uFFFD"});
  CHECK_EQ(streamed(bytes, {'a', 0xc3}, {0xa9}), Words{"é", ""});
  CHECK_EQ(streamed(tokenizer_of(sentence_piece()), {7}, {2, 3, 2, 3, 2, 5}),
           Words{"", "é", "", "é", "", "\uFFFDa", ""});
}

TEST_CASE("a streamed word keeps its space, unless it starts the text") {
  const text::Tokenizer llama = tokenizer_of(sentence_piece());
  CHECK_EQ(streamed(llama, {1, 7}, {8, 7}), Words{" ab", " a", ""});
  CHECK_EQ(streamed(llama, {7, 1, 1, 1, 1, 1, 1, 1, 1}, {8}), Words{" ab", ""});
  CHECK_EQ(streamed(llama, {1}, {8, 7}), Words{"ab", " a", ""});
  CHECK_EQ(streamed(tokenizer_of(unigram()), {2, 3}, {2, 6}), Words{" ", "ab", ""});
  CHECK_EQ(streamed(tokenizer_of(word_piece()), {6}, {7, 4}), Words{"s", " a", ""});
}

TEST_CASE("the pieces of a stream of any tokens are valid, and join to their decoding") {
  std::mt19937 random(1);
  for (const Json& file : {byte_level(), word_piece(), unigram()}) {
    const text::Tokenizer tokenizer = tokenizer_of(file);
    Ids tokens(3000);
    for (text::Token& token : tokens) {
      token = static_cast<text::Token>(random() % (tokenizer.size() + 1));
    }
    const Words pieces = streamed(tokenizer, {}, tokens);
    CHECK_EQ(mapped(pieces, text::repaired), pieces);
    CHECK_EQ(joined(pieces, ""), tokenizer.decode(tokens));
  }
}

}  // namespace
}  // namespace stagewise::test::tokenizers
