// The steps before the model, each by itself. test_tokenize.py compares them with `tokenizers`.

#include "libpipeline/text/tokenizer/normalizer.hpp"
#include "libpipeline/text/tokenizer/pattern.hpp"
#include "libpipeline/text/tokenizer/pre_tokenizer.hpp"
#include "tests/libpipeline/text/tokenizer/samples.hpp"

namespace stagewise::test::tokenizers {
namespace {

std::string normalized_by(std::string_view step, std::string_view input) {
  const Json json = Json::parse(step);
  text::TracedText traced;
  traced.append(input, text::Origin());
  return text::read_normalizer(text::Field(json))(traced).bytes;
}

Words split_by(std::string_view step, std::string_view input) {
  const Json json = Json::parse(step);
  Words words;
  text::read_pre_tokenizer(text::Field(json))(
      {input}, [&](text::Word word) { words.emplace_back(word.text); });
  return words;
}

TEST_CASE("normalizers") {
  CHECK_EQ(normalized_by(R"({"type": "NFD"})", "é\u0323ﬁ"), "e\u0323\u0301ﬁ");
  CHECK_EQ(normalized_by(R"({"type": "NFKD"})", "éﬁ"), "e\u0301fi");
  CHECK_EQ(normalized_by(R"({"type": "NFC"})", "e\u0301\u0323\u1112\u1161\u11ab"), "ẹ\u0301한");
  CHECK_EQ(normalized_by(R"({"type": "NFC"})", "하\u11a7\u0958"), "하\u11a7\u0915\u093c");
  CHECK_EQ(normalized_by(R"({"type": "Lowercase"})", "İΟΣ"), "i\u0307οσ");
  CHECK_EQ(normalized_by(R"({"type": "StripAccents"})", "e\u0301é"), "eé");
  CHECK_EQ(normalized_by(R"({"type": "Strip"})", "\u3000a b\n"), "a b");
  CHECK_EQ(normalized_by(R"({"type": "Strip"})", "  "), "");
  CHECK_EQ(normalized_by(R"({"type": "BertNormalizer"})", "É\t\u200b中"), "e  中 ");
}

TEST_CASE("a precompiled table replaces characters, and a damaged one is refused") {
  // Four units: the root, the byte 1, its value, and a spare. Then the replacement "é".
  const std::string step =
      R"({"type": "Precompiled", "precompiled_charsmap": "EAAAAAAAAAABDQAAAAAAgAAAAADDqQA="})";
  CHECK_EQ(normalized_by(step, "\x01\x03\x01"), "é\x03é");
  CHECK_REFUSED(normalized_by(step, "a"), "precompiled_charsmap is damaged");
  CHECK_REFUSED(normalized_by(R"({"type": "Precompiled", "precompiled_charsmap": "EAAAAAAA"})", ""),
                "cut short");
  CHECK_REFUSED(normalized_by(R"({"type": "Precompiled", "precompiled_charsmap": "E!"})", ""),
                "not base64");
}

TEST_CASE("Split has five behaviors") {
  const auto split = [](std::string_view behavior) {
    return split_by(
        Json{{"type", "Split"}, {"pattern", {{"String", "."}}}, {"behavior", behavior}}.dump(),
        ".a..b");
  };
  CHECK_EQ(split("Removed"), Words{"a", "b"});
  CHECK_EQ(split("Isolated"), Words{".", "a", ".", ".", "b"});
  CHECK_EQ(split("MergedWithPrevious"), Words{".", "a.", ".", "b"});
  CHECK_EQ(split("MergedWithNext"), Words{".a", ".", ".b"});
  CHECK_EQ(split("Contiguous"), Words{".", "a", "..", "b"});
}

TEST_CASE("other pre-tokenizers") {
  CHECK_EQ(split_by(R"({"type": "Whitespace"})", "a_e\u0301+- b"), Words{"a_e\u0301", "+-", "b"});
  CHECK_EQ(split_by(R"({"type": "WhitespaceSplit"})", "a,\u00a0b\u180e"), Words{"a,", "b\u180e"});
  CHECK_EQ(split_by(R"({"type": "Punctuation"})", "a$€¿"), Words{"a", "$", "€", "¿"});
  CHECK_EQ(split_by(R"({"type": "Digits"})", "a1½"), Words{"a", "1½"});
  CHECK_EQ(split_by(R"({"type": "ByteLevel"})", "it's\n"), Words{"Ġit", "'s", "Ċ"});
}

TEST_CASE("Metaspace's scheme \"first\" marks only the start of the input") {
  const text::Tokenizer mistral = tokenizer_of(sentence_piece(), R"({"normalizer": null,
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}})");
  CHECK_EQ(mistral.encode_chat("a<s>a", {}), Ids{7, 1, 5});
  CHECK_EQ(mistral.encode_chat("<s>a a", {}), Ids{1, 5, 7});
}

TEST_CASE("a pattern means what it does to Oniguruma, or is refused") {
  const auto marked = [](std::string_view expression, std::string_view input) {
    return text::Pattern::regex(expression).replace(input, "#");
  };
  CHECK_EQ(marked(R"(\p{Han}+)", "中文。"), "#。");
  CHECK_EQ(marked(R"([^a[bc]]+)", "abxyc]"), "ab#c#");
  CHECK_EQ(marked(R"(\u00e9\x{e9}+)", "ééé"), "#");
  CHECK_EQ(marked("^a", "a\na"), "#\n#");
  CHECK_EQ(marked("b*", "abé"), "#a#é#");
  for (const char* const expression :
       {R"(\h)", R"(\bx)", "[a&&b]", "[[:alpha:]]", "a{1,2}+", "(?m:.)", R"(\p{Tamil})"}) {
    CHECK_REFUSED(marked(expression, ""), "is not supported in a pattern");
  }
  CHECK_REFUSED(marked("(a", ""), "missing closing parenthesis");
  CHECK_REFUSED(marked("(a|aa)+$", std::string(100, 'a') + "b"), "gave up on this text");
}

}  // namespace
}  // namespace stagewise::test::tokenizers
