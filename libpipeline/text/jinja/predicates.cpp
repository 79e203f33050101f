// Jinja's tests, as in `value is string`.

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/jinja/builtins.hpp"
#include "libpipeline/text/jinja/operators.hpp"

namespace stagewise::text::jinja {
namespace {

template <Kind... kinds>
bool has_kind(const Value& value) {
  return (value.is(kinds) || ...);
}

/// To Jinja, a sequence is whatever has a length and can be indexed.
bool is_sequence(const Value& value) {
  return value.is_indexed() || value.is_string() || has_kind<Kind::Dict, Kind::Undefined>(value);
}

bool is_iterable(const Value& value) {
  return is_sequence(value) || value.has_items() || value.is(Kind::Loop);
}

bool is_divisible(const Value& value, const Value& divisor) {
  return !calculate("%", Value::of_integer(value.integer()), divisor).is_true();
}

bool is_same_object(const Value& value, const Value& other) {
  if (!has_kind<Kind::None, Kind::Bool>(other)) {
    fail("only none, true and false are supported");
  }
  return value.kind() == other.kind() && equal(value, other);
}

const std::map<std::string_view, bool (*)(const Value&)>& plain_tests() {
  static const std::map<std::string_view, bool (*)(const Value&)> tests{
      {"boolean", has_kind<Kind::Bool>},
      {"callable", has_kind<Kind::Function, Kind::Loop, Kind::Undefined>},
      {"defined", [](const Value& value) { return !value.is(Kind::Undefined); }},
      {"even", [](const Value& value) { return value.integer() % 2 == 0; }},
      {"false", [](const Value& value) { return value.is(Kind::Bool) && !value.is_true(); }},
      {"float", has_kind<Kind::Float>},
      {"integer", has_kind<Kind::Integer>},
      {"iterable", is_iterable},
      {"mapping", has_kind<Kind::Dict>},
      {"none", has_kind<Kind::None>},
      {"number", has_kind<Kind::Bool, Kind::Integer, Kind::Float>},
      {"odd", [](const Value& value) { return value.integer() % 2 != 0; }},
      {"sequence", is_sequence},
      {"string", has_kind<Kind::String, Kind::Markup>},
      {"true", [](const Value& value) { return value.is(Kind::Bool) && value.is_true(); }},
      {"undefined", has_kind<Kind::Undefined>}};
  return tests;
}

/// The operator that a test stands for, or an empty string.
std::string_view comparison_named(std::string_view name) {
  for (const std::string_view names :
       {"== eq equalto", "!= ne", "< lt lessthan", "<= le", "> gt greaterthan", ">= ge", "in"}) {
    if (is_among(name, names)) {
      return names.substr(0, names.find(' '));
    }
  }
  return {};
}

}  // namespace

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  spend();
  if (const auto found = plain_tests().find(name); found != plain_tests().end()) {
    return within("test", name, [&] {
      arguments.bind({});
      return found->second(subject);
    });
  }
  const std::string_view symbol = comparison_named(name);
  if (symbol.empty() && name != "divisibleby" && name != "sameas") {
    fail("the test \"{}\" is not supported", abridged(name, 60));
  }
  return within("test", name, [&] {
    const Value other = *arguments.bind({"other"}, 1)[0];
    if (!symbol.empty()) {
      return compare(symbol, subject, other);
    }
    return name == "sameas" ? is_same_object(subject, other) : is_divisible(subject, other);
  });
}

}  // namespace stagewise::text::jinja
