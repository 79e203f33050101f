#include "tests/libpipeline/text/jinja/rendering.hpp"

namespace stagewise::test {
namespace {

std::string marked(std::string_view source) {
  const text::jinja::Text text = render_sample(source);
  return with_ranges(std::string(text.view()), text.literal_ranges());
}

}  // namespace

TEST_CASE("jinja: literal bytes stay so when strings are put together") {
  CHECK_EQ(marked("<{{ word }}>"), "<«héllo»>");
  CHECK_EQ(marked("{{ '<' + word ~ word + '>' }}"), "<«héllohéllo»>");
  CHECK_EQ(marked("{{ (word[0] + '.') * 2 }}"), "«h».«h».");
  CHECK_EQ(marked("{{ [word, 'a'] | join('-') }} {{ word.join('ab') }}"), "«héllo»-a a«héllo»b");
  CHECK_EQ(marked("{{ '<{}>'.format(word) }} {{ '<%s>' % word }}"), "<«héllo»> <«héllo»>");
}

TEST_CASE("jinja: literal bytes stay so when strings are taken apart") {
  CHECK_EQ(marked("{{ (' <' + padded) | trim }}"), "<« a,b»");
  CHECK_EQ(marked("{{ ('<' + padded).split(',') | join('|') }}"), "<« a»|«b \n»");
  CHECK_EQ(marked("{{ ('< ' + padded).split() | join('|') }}"), "<|«a,b»");
  CHECK_EQ(marked("{{ ('<>' + word)[1:4] }} {{ ('<' + word)[::-1] }}"), ">«hé» «olléh»<");
  CHECK_EQ(marked("{% for c in '<' + word[:2] %}{{ c }}.{% endfor %}"), "<.«h».«é».");
}

TEST_CASE("jinja: literal bytes stay so when strings are changed") {
  CHECK_EQ(marked("{{ word | replace('ll', '<>') }}"), "«hé»<>«o»");
  CHECK_EQ(marked("{{ '<a>'.replace('a', word) }}"), "<«héllo»>");
  CHECK_EQ(marked("{{ ('ß' + word) | upper }}"), "SS«HÉLLO»");
  CHECK_EQ(marked("{{ (quoted + 'c') | indent(1) }}"), "«a\"b»\n c");
  CHECK_EQ(marked("{{ '<' | safe + quoted }}"), "<«a&#34;b\n»");
}

TEST_CASE("jinja: printed keys and strings are literal, and their punctuation is not") {
  CHECK_EQ(marked("{{ [quoted, 'c'] | tojson }}"), R"(["«a\"b\n»", "c"])");
  CHECK_EQ(marked("{{ people[0] | tojson }}"), R"({"«name»": "«bo»", "«age»": 30})");
  CHECK_EQ(marked("{{ people[0] }}"), "{'«name»': '«bo»', '«age»': 30}");
}

TEST_CASE("jinja: literal bytes pass through macros, blocks and namespaces") {
  CHECK_EQ(marked("{% macro m(a) %}<{{ a }}>{% endmacro %}{{ m(m(word)) }}"), "<<«héllo»>>");
  CHECK_EQ(marked("{% set a %}<{{ word }}{% endset %}{{ namespace(b=a).b }}"), "<«héllo»");
  CHECK_EQ(marked("{% filter upper %}a{{ word }}{% endfilter %}"), "A«HÉLLO»");
}

}  // namespace stagewise::test
