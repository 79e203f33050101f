#pragma once

#include <nlohmann/json.hpp>

#include "libpipeline/text/tokenizer/tokenizer.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"

/// Tiny tokenizers of each family, as JSON that a test may edit.
namespace stagewise::test::tokenizers {

using Json = nlohmann::json;
using Ids = std::vector<text::Token>;
using Words = std::vector<std::string>;

inline Json vocabulary_of(const Words& spellings) {
  Json vocabulary = Json::object();
  for (const std::string& spelling : spellings) {
    vocabulary.emplace(spelling, vocabulary.size());
  }
  return vocabulary;
}

inline Json specials(const Words& contents) {
  return mapped(contents, [](const std::string& content) {
    return Json{{"content", content}, {"special", true}, {"normalized", false}};
  });
}

/// Like GPT-2's. Each byte is its own id, the merges have 256 to 259, and <|end|> has 260.
inline Json byte_level() {
  Words spellings;
  for (int byte = 0; byte < 256; ++byte) {
    spellings.push_back(text::to_byte_alphabet(std::string(1, static_cast<char>(byte))));
  }
  spellings.insert(spellings.end(), {"he", "the", "Ġthe", "aa"});
  Json file = Json::parse(R"({
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": ["h e", "t he", "Ġ the", "a a"]}})");
  file["model"]["vocab"] = vocabulary_of(spellings);
  file["added_tokens"] = specials({"<|end|>"});
  return file;
}

/// Like Llama 2's, with the bytes of "é" to fall back on. Its merges can spell <s>.
inline Json sentence_piece() {
  Json file = Json::parse(R"({
    "normalizer": {"type": "Sequence", "normalizers": [
      {"type": "Prepend", "prepend": "▁"},
      {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
    "post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}},
                 {"Sequence": {"id": "A", "type_id": 0}}],
      "pair": [{"Sequence": {"id": "A", "type_id": 0}}],
      "special_tokens": {"<s>": {"ids": [1]}}},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
      {"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
    "model": {"type": "BPE", "unk_token": "<unk>", "fuse_unk": true, "byte_fallback": true,
      "merges": [["▁", "a"], ["▁a", "b"], ["<", "s"], ["<s", ">"]]}})");
  file["model"]["vocab"] = vocabulary_of(
      {"<unk>", "<s>", "<0xC3>", "<0xA9>", "▁", "a", "b", "▁a", "▁ab", "<", "s", ">", "<s", "ba"});
  file["added_tokens"] = specials({"<unk>", "<s>"});
  return file;
}

/// Like BERT's.
inline Json word_piece() {
  Json file = Json::parse(R"({
    "normalizer": {"type": "BertNormalizer", "lowercase": true},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
    "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
    "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
      "max_input_chars_per_word": 10}})");
  file["model"]["vocab"] =
      vocabulary_of({"[UNK]", "[CLS]", "[SEP]", "[PAD]", "a", "b", "cafe", "##s", ",", "中"});
  file["added_tokens"] = specials({"[UNK]", "[CLS]", "[SEP]", "[PAD]"});
  return file;
}

/// Like T5's, whose vocabulary spells </s>.
inline Json unigram() {
  Json file = Json::parse(R"({
    "normalizer": {"type": "NFKC"},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "add_prefix_space": true},
    "decoder": {"type": "Metaspace", "replacement": "▁", "add_prefix_space": true},
    "model": {"unk_id": 0, "vocab": [["<unk>", 0], ["</s>", 0], ["▁", -1], ["a", -3], ["b", -3],
      ["c", -5], ["ab", -2], ["bc", -2], ["<", -4], ["/s", -4], [">", -4]]}})");
  file["added_tokens"] = specials({"<unk>", "</s>"});
  return file;
}

/// By way of a file, so that scripts/fuzz gets each as a seed.
inline text::Tokenizer tokenizer_of(const Json& file) {
  return text::Tokenizer::read(write_file(Folder() / "tokenizer.json", file.dump()));
}

/// With a JSON merge patch applied.
inline text::Tokenizer tokenizer_of(Json file, std::string_view patch) {
  file.merge_patch(Json::parse(patch));
  return tokenizer_of(file);
}

}  // namespace stagewise::test::tokenizers
