#include "tests/libpipeline/text/jinja/rendering.hpp"
#include "tests/support/repeated.hpp"

namespace stagewise::test {
namespace {

/// A template that sets `s.a` to `first`, and then `count` times to `next`.
std::string iterating(std::string_view first, int count, std::string_view next) {
  return fmt::format(
      "{{% set s = namespace(a={}) %}}{{% for n in range({}) %}}{{% set s.a = {} %}}{{% endfor %}}",
      first, count, next);
}

}  // namespace

TEST_CASE("jinja: work is bounded, even where it prints nothing") {
  const auto hurried = [](const std::string& source) { render_sample(source, 50'000); };
  const std::string message = "more than the limit of 50000 steps";
  CHECK_REFUSED(hurried(repeated("{% for n in range(999) %}", 4) + repeated("{% endfor %}", 4)),
                message);
  CHECK_REFUSED(hurried("{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(50) }}"),
                message);
  CHECK_REFUSED(hurried(iterating("[]", 60, "[s.a, s.a]") + "{{ s.a == s.a }}"), message);
  CHECK_REFUSED(hurried(iterating("'a' * 9999", 999, "s.a if s.a | length")), message);
  CHECK_EQ(rendered("{{ '' * 9999999999999 }}{{ [] * 9999999999999 }}"), "[]");
}

TEST_CASE("jinja: sizes are bounded") {
  CHECK_REFUSED(rendered(iterating("'a'", 99, "s.a + s.a")),
                "a text is longer than the limit of 16 MiB");
  CHECK_REFUSED(rendered("{% set a = 'a' * 999 * 999 %}" + repeated("{{ a }}", 17)),
                "limit of 16 MiB");
  CHECK_REFUSED(rendered(iterating("['a' * 999 * 9999]", 99, "s.a + [s.a[0] + 'b']")),
                "limit of 256 MiB of memory");
  CHECK_REFUSED(rendered("{{ range(100001) }}"), "limit of 100000 items");
  CHECK_REFUSED(rendered(std::string((1 << 20) + 1, 'a')), "the template is longer than the limit");
  CHECK_REFUSED(rendered("{{ " + repeated("a", 257) + " }}"), "a name is longer than the limit");
}

TEST_CASE("jinja: deep source does not overflow the stack") {
  for (const char* const opening : {"(", "[", "not ", "-", "f(", "a[", "a|f(", "1 if 1 else "}) {
    CAPTURE(opening);
    CHECK_REFUSED(rendered("{{ " + repeated(opening, 2000) + "1 }}"), "limit of 64 levels");
  }
  for (const char* const link : {"+1", ".a", "|trim", " or 1", " if 1", "()"}) {
    CAPTURE(link);
    CHECK_REFUSED(rendered("{{ a" + repeated(link, 2000) + " }}"), "limit of 400 levels");
  }
  CHECK_REFUSED(rendered(repeated("{% if 1 %}", 2000)), "blocks nest deeper than the limit of 64");
  CHECK_REFUSED(rendered("{% for " + repeated("(", 2000) + " %}"), "limit of 64 levels");
  CHECK_EQ(
      rendered("{{ " + repeated("(", 60) + "1" + repeated(")", 60) + repeated("+1", 300) + " }}"),
      "301");
}

TEST_CASE("jinja: deep recursion and deep values do not overflow the stack") {
  CHECK_REFUSED(rendered("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"), "limit of 400 levels");
  CHECK_REFUSED(rendered("{% macro m(a=m()) %}{% endmacro %}{{ m() }}"), "limit of 400 levels");
  CHECK_REFUSED(rendered("{{ 'a' | map(" + repeated("'map', ", 99) + ") }}"), "limit of 64 levels");
  for (const char* const next : {"[s.a]", "{'a': s.a}", "[s.a].count"}) {
    CAPTURE(next);
    CHECK_REFUSED(rendered(iterating("1", 9999, next)), "dicts nest deeper than the limit of 64");
  }
  CHECK_EQ(rendered(iterating("1", 9999, "namespace(next=s.a, first=s)") + "done"), "done");
}

TEST_CASE("jinja: a macro or a loop that outlives its block is refused") {
  const std::string start = "{% set s = namespace() %}{% for n in numbers if n %}";
  CHECK_REFUSED(
      rendered(start + "{% macro m() %}{% endmacro %}{% set s.m = m %}{% endfor %}{{ s.m() }}"),
      "after the end of its block");
  CHECK_REFUSED(rendered(start + "{% set s.loop = loop %}{% break %}{% endfor %}{{ s.loop.last }}"),
                "after the end of its loop");
}

}  // namespace stagewise::test
