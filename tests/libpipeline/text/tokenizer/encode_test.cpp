#include <future>

#include "tests/libpipeline/text/tokenizer/samples.hpp"

namespace stagewise::test::tokenizers {
namespace {

/// The literal range is the first place where `literal` occurs.
Ids chat_ids(const text::Tokenizer& tokenizer, std::string_view chat, std::string_view literal) {
  const text::Range range{chat.find(literal), chat.find(literal) + literal.size()};
  return tokenizer.encode_chat(chat, {&range, 1});
}

TEST_CASE("byte-level BPE merges by rank, from the left, and within words") {
  const text::Tokenizer tokenizer = tokenizer_of(byte_level());
  CHECK_EQ(tokenizer.encode("the the  he"), Ids{257, 258, ' ', ' ', 256});
  CHECK_EQ(tokenizer.encode("aaa<|end|>é"), Ids{259, 'a', 260, 0xc3, 0xa9});
  CHECK_EQ(tokenizer.encode(std::string_view("\0", 1)), Ids{0});
  CHECK_EQ(tokenizer.encode(""), Ids{});
  CHECK_EQ(tokenizer.size(), 261);
  CHECK_EQ(tokenizer.find("<|end|>"), 260);
  CHECK_EQ(tokenizer.find("Ġthe"), 258);
  CHECK_EQ(tokenizer.find("Ġth"), std::nullopt);
  CHECK_EQ(tokenizer.special_tokens(), Words{"<|end|>"});
}

TEST_CASE("SentencePiece's BPE falls back on bytes, and then on the unknown token") {
  CHECK_EQ(tokenizer_of(sentence_piece()).encode("ab aé??b"), Ids{1, 8, 7, 2, 3, 0, 6});
  CHECK_EQ(tokenizer_of(sentence_piece(), R"({"model": {"fuse_unk": false}})").encode("??"),
           Ids{1, 4, 0, 0});
  CHECK_EQ(tokenizer_of(sentence_piece(), R"({"normalizer": null})").encode("ba"), Ids{1, 6, 5});
  CHECK_EQ(
      tokenizer_of(sentence_piece(), R"({"normalizer": null, "model": {"ignore_merges": true}})")
          .encode("ba"),
      Ids{1, 13});
  CHECK_REFUSED(tokenizer_of(sentence_piece(), R"({"model": {"unk_token": "x"}})").encode("?"),
                R"(cannot spell "?")");
}

TEST_CASE("WordPiece gives up on a whole word") {
  const text::Tokenizer tokenizer = tokenizer_of(word_piece());
  CHECK_EQ(tokenizer.encode("CAFÉS,a中b cafex"), Ids{1, 6, 7, 8, 4, 9, 5, 0, 2});
  CHECK_EQ(tokenizer.encode("cafessssss").size(), 9);
  CHECK_EQ(tokenizer.encode("cafesssssss"), Ids{1, 0, 2});
}

TEST_CASE("Unigram takes the best path, which is not the greedy one") {
  CHECK_EQ(tokenizer_of(unigram()).encode("abc ａb??a"), Ids{2, 3, 7, 2, 6, 0, 3});
  CHECK_REFUSED(tokenizer_of(unigram(), R"({"model": {"unk_id": null}})").encode("?"),
                "lacks a token for unknown text");
}

TEST_CASE("added tokens strip white space, and may have to stand alone") {
  const text::Tokenizer tokenizer = tokenizer_of(byte_level(), R"({
    "normalizer": {"type": "Lowercase"},
    "added_tokens": [{"content": "<l>", "lstrip": true}, {"content": "<r>", "rstrip": true},
      {"content": "W", "single_word": true}, {"content": "<R>>", "normalized": false}]})");
  CHECK_EQ(tokenizer.encode("x \n<L> y <r>\u3000z"), Ids{'x', 260, ' ', 'y', ' ', 261, 'z'});
  CHECK_EQ(tokenizer.encode("w,éw"), Ids{'W', ',', 0xc3, 0xa9, 'w'});
  CHECK_EQ(tokenizer.encode("<R>><r>>"), Ids{262, 261, '>'});
}

TEST_CASE("a chat's literal text cannot make a special token") {
  const text::Tokenizer bytes = tokenizer_of(byte_level());
  const Ids spelled{'<', '|', 'e', 'n', 'd', '|', '>', 260};
  CHECK_EQ(chat_ids(bytes, "<|end|><|end|>", "<|end|>"), spelled);
  CHECK_EQ(chat_ids(bytes, "<|end|><|end|>", "d"), spelled);
  CHECK_EQ(chat_ids(bytes, "<|end|>x<|end|>", "x"), Ids{260, 'x', 260});
  CHECK_EQ(chat_ids(bytes, "<|end|>", ""), Ids{260});

  SUBCASE("by merges, or as a whole word") {
    CHECK_EQ(chat_ids(tokenizer_of(sentence_piece()), "<s><s>", "<s>"), Ids{4, 12, 11, 1});
    const text::Tokenizer whole =
        tokenizer_of(sentence_piece(), R"({"normalizer": null, "model": {"ignore_merges": true}})");
    CHECK_EQ(chat_ids(whole, "<s>", "<s>"), Ids{12, 11});
  }
  SUBCASE("from the vocabulary, even after normalizing") {
    CHECK_EQ(chat_ids(tokenizer_of(unigram()), "</s>", "</s>"), Ids{2, 8, 9, 10});
    CHECK_EQ(tokenizer_of(unigram()).encode("＜/s＞"), Ids{2, 1});
    CHECK_EQ(chat_ids(tokenizer_of(unigram()), "＜/s＞", "＜/s＞"), Ids{2, 8, 9, 10});
    const text::Tokenizer bert =
        tokenizer_of(word_piece(), R"({"normalizer": null, "pre_tokenizer": null})");
    CHECK_EQ(chat_ids(bert, "[SEP]", "[SEP]"), Ids{0});
  }
  SUBCASE("that is found after normalizing") {
    const text::Tokenizer normalized = tokenizer_of(byte_level(), R"({
      "normalizer": {"type": "NFKC"},
      "added_tokens": [{"content": "<s>", "special": true, "normalized": true}]})");
    CHECK_EQ(chat_ids(normalized, "＜s＞＜s＞<s>", "＜s＞"), Ids{'<', 's', '>', 260, 260});
  }
  SUBCASE("nor hide one of the template's, and it still makes other added tokens") {
    const text::Tokenizer nested = tokenizer_of(byte_level(), R"({"added_tokens": [
      {"content": "<s>", "special": true}, {"content": "x<s>", "special": true},
      {"content": "<t>"}]})");
    CHECK_EQ(chat_ids(nested, "<t>x<s>", "<t>x"), Ids{262, 'x', 260});
  }
}

TEST_CASE("a pair has type ids, and its longer text is truncated first") {
  const text::Tokenizer bert = tokenizer_of(word_piece());
  const text::Encoding pair = bert.encode_input("a", "b a a a", 6);
  CHECK_EQ(pair.tokens, Ids{1, 4, 2, 5, 4, 2});
  CHECK_EQ(pair.type_ids, Ids{0, 0, 0, 1, 1, 1});
  CHECK_EQ(bert.encode_input("a a a a", "b b b", 6).tokens, Ids{1, 4, 4, 2, 5, 2});
  CHECK_REFUSED(bert.encode_input("a", "b", 3), "leaves no room for text");

  const text::Tokenizer roberta = tokenizer_of(word_piece(), R"({
    "post_processor": {"type": "RobertaProcessing"},
    "truncation": {"max_length": 4, "strategy": "OnlyFirst", "direction": "Left"}})");
  CHECK_EQ(roberta.encode_input("b a", "b b", 7).tokens, Ids{1, 4, 2, 2, 5, 5, 2});
  CHECK_EQ(roberta.encode_input("b a", "b b", 7).type_ids, Ids(7, 0));
  CHECK_EQ(roberta.encode("a a a").size(), 5);
  CHECK_REFUSED(roberta.encode_input("a", "b b b", 7), "truncates only the first text");
  CHECK_REFUSED(tokenizer_of(sentence_piece()).encode_input("a", "b", {}), "template for a pair");
}

TEST_CASE("text that is not UTF-8 is refused, and so is a range outside it") {
  const text::Tokenizer tokenizer = tokenizer_of(byte_level());
  CHECK_REFUSED(tokenizer.encode("caf\xe9"), "not UTF-8: it has the byte 0xe9 at offset 3");
  CHECK_REFUSED(tokenizer.encode("\xed\xa0\x80"), "not UTF-8");
  CHECK_REFUSED(tokenizer.encode_chat("ab", std::vector<text::Range>{{1, 3}}), "from 1 to 3");
}

// In quadratic time, each of these would outlast the suite's limit.
TEST_CASE("a very long word is no trouble") {
  constexpr std::size_t size = 400'000;
  CHECK_EQ(tokenizer_of(byte_level()).encode(std::string(size, 'a')), Ids(size / 2, 259));
  CHECK_EQ(tokenizer_of(byte_level()).encode(std::string(size, ' ')), Ids(size, ' '));
  CHECK_EQ(tokenizer_of(unigram()).encode(std::string(size, 'a')).size(), size + 1);
  CHECK_EQ(tokenizer_of(unigram()).encode(joined(Words(size / 4, "\u0301\u0323"), "")), Ids{2, 0});
}

TEST_CASE("threads share a tokenizer") {
  const text::Tokenizer tokenizer = tokenizer_of(byte_level());
  const auto round_trip = [&](const std::string& word) {
    const std::string line = joined(Words(2000, word), " ");
    return std::async(std::launch::async,
                      [&, line] { return tokenizer.decode(tokenizer.encode(line)) == line; });
  };
  for (std::future<bool>& is_right : mapped(Words{"the", "é", "aaa"}, round_trip)) {
    CHECK(is_right.get());
  }
}

}  // namespace
}  // namespace stagewise::test::tokenizers
