#include "tests/libpipeline/text/jinja/rendering.hpp"

namespace stagewise::test {

TEST_CASE("jinja: a block's tag takes its indentation and its line end with it") {
  CHECK_EQ(rendered("a\n  {% if true %}\n  b\n  {% endif %}\nc\n"), "a\n  b\nc");
  CHECK_EQ(rendered("a {% if true %} b{% endif %}\n  {{ 1 }}\n\n"), "a  b  1\n");
  CHECK_EQ(rendered("  {# note #}\na\r\nb\rc"), "a\nb\nc");
  CHECK_EQ(rendered("a \n {{- 1 -}} \n b {#- note -#} c"), "a1bc");
  CHECK_EQ(rendered("  {%+ if true +%}\na{% endif %}"), "  \na");
  CHECK_EQ(rendered("{% raw %}\n{{ a }}{% if %}\n  {% endraw %}\nb"), "\n{{ a }}{% if %}\nb");
  CHECK_EQ(rendered("{{ {'a': {'b': '}}'}} }} { a }"), "{'a': {'b': '}}'}} { a }");
}

TEST_CASE("jinja: conditions choose the first true branch") {
  CHECK_EQ(rendered("{% for n in numbers %}{% if n == 1 %}a{% elif n == 2 %}b{% else %}c{% endif "
                    "%}{% endfor %}"),
           "cab");
  CHECK_EQ(
      rendered(
          "{% for v in [0, '', [], {}, none, absent, 0.0, ' '] %}{{ 1 if v else 0 }}{% endfor %}"),
      "00000001");
}

TEST_CASE("jinja: a loop knows its place") {
  CHECK_EQ(rendered("{% for n in numbers %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.first }} {% "
                    "endfor %}"),
           "12True 21False 30False ");
  CHECK_EQ(
      rendered(
          "{% for n in numbers %}{{ loop.previtem }}<{{ n }}>{{ loop.nextitem }} {% endfor %}"),
      "<3>1 3<1>2 1<2> ");
  CHECK_EQ(
      rendered(
          "{% for n in numbers if n > 1 %}{{ n }}/{{ loop.length }}{{ loop.last }} {% endfor %}"),
      "3/2False 2/2True ");
  CHECK_EQ(rendered("{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{{ b }}{{ a }}{% endfor %}"), "yx1");
  CHECK_EQ(
      rendered(
          "{% for key in record %}{{ key }} {% endfor %}{% for c in word %}{{ c }}.{% endfor %}"),
      "b a items h.é.l.l.o.");
}

TEST_CASE("jinja: loops can be left, and have an else") {
  CHECK_EQ(
      rendered("{% for n in numbers %}{% if n == 1 %}{% break %}{% endif %}{{ n }}{% endfor %}"),
      "3");
  CHECK_EQ(
      rendered("{% for n in numbers %}{% if n == 1 %}{% continue %}{% endif %}{{ n }}{% endfor %}"),
      "32");
  CHECK_EQ(rendered("{% for n in absent %}a{% else %}b{% endfor %}{% for n in [1] %}c{% else %}d{% "
                    "endfor %}"),
           "bc");
  CHECK_EQ(rendered("{% for n in numbers %}{% break %}{% else %}no turn ended{% endfor %}"),
           "no turn ended");
}

TEST_CASE("jinja: a loop's condition sees what earlier turns did") {
  CHECK_EQ(rendered("{% set s = namespace(on=1) %}{% for n in numbers if s.on %}{{ n }}{% set s.on "
                    "= 0 %}{% endfor %}"),
           "3");
}

TEST_CASE("jinja: each turn has variables of its own, and a namespace outlasts it") {
  CHECK_EQ(
      rendered(
          "{% set t = 0 %}{% for n in numbers %}{% set t = t + n %}{{ t }}{% endfor %}{{ t }}"),
      "3120");
  CHECK_EQ(rendered("{% set s = namespace(t=0) %}{% for n in numbers %}{% set s.t = s.t + n %}{% "
                    "endfor %}{{ s.t }}"),
           "6");
  CHECK_EQ(rendered("{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ b }}{{ a }}"), "21");
}

TEST_CASE("jinja: a later assignment hides a given variable from inner scopes") {
  CHECK_EQ(rendered("{% for n in [1] %}[{{ word }}]{% endfor %}{% set word = 1 %}"), "[]");
  CHECK_EQ(
      rendered(
          "{% for n in [1] %}[{{ word }}]{% endfor %}{% if true %}{% set word = 1 %}{% endif %}"),
      "[héllo]");
}

TEST_CASE("jinja: blocks capture and filter their output") {
  CHECK_EQ(rendered("{% set a | trim %} {{ word }} {% endset %}[{{ a }}]"), "[héllo]");
  CHECK_EQ(rendered("{% filter upper | replace('A', '4') %}ab{% endfilter %}"), "4B");
  CHECK_EQ(rendered("{% generation %}{% set a = 1 %}{{ a }}{% endgeneration %}[{{ a }}]"), "1[]");
}

TEST_CASE("jinja: macros take defaults and names, and may recurse") {
  CHECK_EQ(
      rendered("{% macro m(a, b=a + 1) %}{{ a }}{{ b }}{% endmacro %}{{ m(1) }} {{ m(b=5, a=2) }}"),
      "12 25");
  CHECK_EQ(
      rendered(
          "{% macro m(a) %}{{ a is defined }}{{ late }}{% endmacro %}{% set late = 1 %}{{ m() }}"),
      "False1");
  CHECK_EQ(rendered("{% macro m(n) %}{{ n }}{{ m(n - 1) if n }}{% endmacro %}{{ m(3) | length }}"),
           "4");
  CHECK_EQ(
      rendered("{% macro m() %}[{{ n }}]{% endmacro %}{% for n in [1] %}{{ m() }}{% endfor %}"),
      "[]");
  CHECK_REFUSED(rendered("{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}"),
                R"(macro "m": got 2 arguments, but takes at most 1)");
}

TEST_CASE("jinja: mistakes of syntax name their line") {
  CHECK_REFUSED(rendered("a\n{% if true %}\nb"), R"(line 3: the template ends before "endif")");
  CHECK_REFUSED(rendered("\n\n{{ 1 + }}"), R"(line 3: expected an expression, but found "}}")");
  CHECK_REFUSED(rendered("\n{{ 'a }}"), "line 2: the string is not closed");
  CHECK_REFUSED(rendered("{{ a"), R"(the template ends before "}}")");
  CHECK_REFUSED(rendered("{# a"), "the comment is not closed");
  CHECK_REFUSED(rendered("{% raw %}a"), R"("raw" has no "endraw")");
  CHECK_REFUSED(rendered("{{ a ? b }}"), R"(unexpected character "?")");
  CHECK_REFUSED(rendered("{% break %}"), R"(the tag "break" is out of place)");
  CHECK_REFUSED(rendered("{% for a in b %}{% endif %}"), R"(the tag "endif" is out of place)");
}

TEST_CASE("jinja: what we lack is refused by name") {
  CHECK_REFUSED(rendered("\n{% include 'a' %}"), R"(line 2: the tag "include" is not supported)");
  CHECK_REFUSED(rendered("\n\n{{ word | wordwrap }}"),
                R"(line 3: the filter "wordwrap" is not supported)");
  CHECK_REFUSED(rendered("{{ word is lower }}"), R"(the test "lower" is not supported)");
  CHECK_REFUSED(rendered("{{ word.zfill(9) }}"), R"(the method "zfill" is not supported)");
  CHECK_REFUSED(rendered("{{ 2 ** 3 }}"), R"("**" is not supported)");
  CHECK_REFUSED(rendered("{{ joiner() }}"), R"("joiner" is not supported)");
  CHECK_REFUSED(rendered("{% for a in b recursive %}{% endfor %}"),
                "a recursive loop is not supported");
  CHECK_REFUSED(rendered("{% macro m() %}{{ varargs }}{% endmacro %}"),
                R"("varargs" in a macro is not supported)");
  CHECK_REFUSED(rendered("{{ '%5s' % 1 }}"), R"(the format "%5" is not supported)");
  CHECK_REFUSED(rendered("{{ '{:>4}'.format(1) }}"), R"(the field "{:>4}")");
  CHECK_REFUSED(rendered("{{ numbers | select }}"), "printing a generator is not supported");
  CHECK_REFUSED(rendered("{% set g = numbers | select %}{{ g | list }}{{ g | list }}"),
                "reading a generator twice");
  CHECK_EQ(rendered("{{ word | wordwrap if false else 'not reached' }}"), "not reached");
}

TEST_CASE("jinja: errors name the line of the innermost failure") {
  CHECK_REFUSED(rendered("{% macro m() %}\n{{ a.b }}{% endmacro %}\n{{ m() }}"),
                R"(line 2: cannot read "b" of undefined "a")");
  CHECK_REFUSED(rendered("{% macro m() %}\na{% endmacro %}\n{{ m() + 1 }}"),
                R"(line 3: cannot apply "+" to a string and an integer)");
  CHECK_REFUSED(rendered("\n{{ raise_exception('no ' ~ word) }}"),
                "line 2: the template says: no héllo");
  CHECK_REFUSED(rendered("{% set a, b = numbers %}"), "cannot unpack 3 values into 2 variables");
  CHECK_REFUSED(rendered("{% set record.a = 1 %}"), "expected a namespace, but got a dict");
}

}  // namespace stagewise::test
