#include "libpipeline/text/tokenizer/limits.hpp"
#include "tests/libpipeline/text/tokenizer/samples.hpp"

namespace stagewise::test::tokenizers {
namespace {

TEST_CASE("errors name the tokenizer's file") {
  const Folder folder;
  CHECK_REFUSED(text::Tokenizer::read(folder / "absent.json"), "absent.json: ");
  CHECK_REFUSED(text::Tokenizer::read(write_file(folder / "tokenizer.model", "\n\x0e\xff")),
                "tokenizer.model: it is not JSON");
  CHECK_REFUSED(text::Tokenizer::read(write_file(folder / "vocab.json", R"({"a": 0})")),
                R"(vocab.json: it has no "model")");
  CHECK_REFUSED(text::Tokenizer::parse(""), "it is not JSON");
  CHECK_EQ(text::Tokenizer::parse("\uFEFF" + unigram().dump()).size(), 11);
}

TEST_CASE("what a tokenizer's file lacks, or has that is not supported, is named") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model": {"type": "WordLevel"}})", R"(model: the type "WordLevel" is not supported)"},
      {R"({"normalizer": {"normalizers": [{"type": "NFC"}, {"type": "Nmt"}]}})",
       R"(normalizer.normalizers[1]: the type "Nmt" is not supported)"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", R"("UnicodeScripts" is not supported)"},
      {R"({"post_processor": {"type": "Other"}})", R"("Other" is not supported)"},
      {R"({"decoder": {"type": "CTC"}})", R"("CTC" is not supported)"},
      {R"({"decoder": {"decoders": [{"type": "Fuse"}, {"type": "WordPiece"}]}})",
       "not supported after tokens are fused"},
      {R"({"model": {"dropout": 0.1}})", "dropout, which is for training"},
      {R"({"model": {"vocab": null}})", "model.vocab is missing"},
      {R"({"model": {"vocab": {"x": 5}}})", R"("a" and "x" both have the id 5)"},
      {R"({"model": {"vocab": {"x": -1}}})", "model.vocab.x must be a whole number"},
      {R"({"model": {"vocab": {"x": 4294967296}}})", "must be below 4194304"},
      {R"({"model": {"merges": ["a b"]}})", R"(model.merges[0]: "ab" is not in the vocabulary)"},
      {R"({"model": {"merges": ["a b a"]}})", "a merge must be two tokens"},
      {R"({"model": {"fuse_unk": "yes"}})", "model.fuse_unk must be true or false"},
      {R"({"post_processor": {"special_tokens": {"<s>": {"ids": [14]}}}})",
       "the id 14 is not in the vocabulary"},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": ""}})", "must be one character"},
      {R"({"pre_tokenizer": {"type": "Punctuation", "behavior": "Odd"}})", "is not one of"},
      {R"({"normalizer": {"type": "Replace", "pattern": {"Regex": "\\h"}, "content": ""}})",
       "normalizer.pattern: "},
  };
  for (const auto& refusal : cases) {
    CHECK_REFUSED(tokenizer_of(sentence_piece(), refusal.first), refusal.second);
  }
}

TEST_CASE("a tokenizer has limits") {
  Json file = byte_level();
  file["normalizer"] = {
      {"type", "Sequence"},
      {"normalizers", std::vector(limits::tokenizer_steps, Json{{"type", "NFC"}})}};
  CHECK_REFUSED(tokenizer_of(file), "more than 256 steps");
  CHECK_REFUSED(tokenizer_of(byte_level()).encode(std::string(limits::text_bytes + 1, 'a')),
                "more than 64 MiB");
}

}  // namespace
}  // namespace stagewise::test::tokenizers
