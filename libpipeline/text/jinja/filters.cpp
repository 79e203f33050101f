// The filters on single values, and the look-up of all filters.

#include <algorithm>
#include <charconv>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/jinja/builtins.hpp"
#include "libpipeline/text/jinja/operators.hpp"
#include "libpipeline/text/jinja/printing.hpp"
#include "libpipeline/text/jinja/strings.hpp"

namespace stagewise::text::jinja {
namespace {

template <Value (*convert)(const Value&)>
Value without_arguments(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return convert(subject);
}

Value length_of(const Value& subject) {
  return Value::of_integer(subject.length());
}

Value marked_safe(const Value& subject) {
  return Value(to_string(subject).text(), Kind::Markup);
}

Value absolute(const Value& subject) {
  return calculate("*", subject, Value::of_integer(std::signbit(subject.number()) ? -1 : 1));
}

template <Case wanted>
Value with_case(const Value& subject) {
  return Value(change_case(to_string(subject).plain_text(), wanted));
}

Value default_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"default_value", "boolean"});
  const bool is_missing = subject.is(Kind::Undefined) || (is_set(given[1]) && !subject.is_true());
  return is_missing ? given[0].value_or(Value("")) : subject;
}

Value trim_filter(const Value& subject, const Arguments& arguments) {
  const Value text = to_string(subject);
  return Value(strip(text.text(), arguments.bind({"chars"})[0], Sides::Both), text.kind());
}

Value replace_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"old", "new", "count"}, 2);
  return Value(replace(to_string(subject).text(), to_string(*given[0]).text().view(),
                       to_string(*given[1]).text(), is_given(given[2]) ? given[2]->integer() : -1));
}

Value format_filter(const Value& subject, const Arguments& arguments) {
  if (!arguments.named.empty()) {
    fail("named arguments are not supported");
  }
  return Value(format_percent(to_string(subject).plain_text(), arguments.positional));
}

/// A string as it is, or that number of spaces.
Text indentation(const Value& width) {
  return width.is_string() ? width.plain_text()
                           : calculate("*", Value(" "), Value::of_integer(width.integer())).text();
}

Value indent_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"width", "first", "blank"});
  const Text indent = indentation(given[0].value_or(Value::of_integer(4)));
  Text whole = subject.plain_text();
  whole.append("\n");
  Text result;
  bool is_first = true;
  for (const Value& line : split_lines(whole, false)) {
    result.append(is_first ? "" : "\n");
    if (is_first ? is_set(given[1]) : line.is_true() || is_set(given[2])) {
      result.append(indent);
    }
    result.append(line.text());
    is_first = false;
  }
  return Value(std::move(result));
}

/// The `tojson` of transformers, whose arguments are not those of Jinja's own.
Value tojson_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style{.ensure_ascii = is_set(given[0]),
                  .sort_keys = is_set(given[3]),
                  .item_separator = Text(is_given(given[1]) ? "," : ", "),
                  .key_separator = Text(": ")};
  if (is_given(given[1])) {
    style.indent = indentation(*given[1]);
  }
  if (is_given(given[2])) {
    const Value separators = given[2]->iterated();
    if (separators.items().size() != 2) {
      fail("there must be two separators");
    }
    style.item_separator = separators.items()[0].plain_text();
    style.key_separator = separators.items()[1].plain_text();
  }
  return Value(to_json(subject, style));
}

/// Nothing where Python finds no number. Its rarer spellings of numbers are refused.
std::optional<Value> as_number(const Value& subject) {
  if (subject.is_number() || subject.is(Kind::Undefined)) {
    return subject;
  }
  if (!subject.is_string()) {
    return std::nullopt;
  }
  const Text stripped = strip(subject.text(), std::nullopt, Sides::Both);
  std::string_view digits = stripped.view();
  spend(digits.size());
  digits.remove_prefix(digits.starts_with('+') && !digits.starts_with("+-") ? 1 : 0);
  const char* const begin = std::to_address(digits.begin());
  const char* const end = begin + digits.size();
  std::int64_t integer = 0;
  const auto as_integer = std::from_chars(begin, end, integer);
  if (as_integer.ec == std::errc() && as_integer.ptr == end && (integer != 0 || digits[0] != '-')) {
    return Value::of_integer(integer);
  }
  double real = 0;
  const auto as_real = std::from_chars(begin, end, real);
  if (as_real.ec == std::errc() && as_real.ptr == end) {
    return Value::of_float(real);
  }
  const auto may_be_in_number = [](unsigned char byte) {
    return byte >= 0x80 ||
           std::string_view("0123456789_+-.eE").find(static_cast<char>(byte)) != npos;
  };
  if (!digits.empty() && std::ranges::all_of(digits, may_be_in_number)) {
    fail("reading \"{}\" as a number is not supported", abridged(digits, 60));
  }
  return std::nullopt;
}

Value int_filter(const Value& subject, const Arguments& arguments) {
  const Value otherwise = arguments.bind({"default"})[0].value_or(Value::of_integer(0));
  const std::optional<Value> number = as_number(subject);
  if (!number || number->is_integral()) {
    return number ? Value::of_integer(number->integer()) : otherwise;
  }
  if (std::abs(number->number()) >= 0x1p63) {
    fail("an integer of more than 64 bits is not supported");
  }
  return Value::of_integer(static_cast<std::int64_t>(number->number()));
}

Value float_filter(const Value& subject, const Arguments& arguments) {
  const Value otherwise = arguments.bind({"default"})[0].value_or(Value::of_float(0));
  const std::optional<Value> number = as_number(subject);
  return number ? Value::of_float(number->number()) : otherwise;
}

Builtins all_filters() {
  Builtins filters{{"abs", without_arguments<absolute>},
                   {"capitalize", without_arguments<with_case<Case::Capitalized>>},
                   {"count", without_arguments<length_of>},
                   {"d", default_filter},
                   {"default", default_filter},
                   {"e", without_arguments<escape_html>},
                   {"escape", without_arguments<escape_html>},
                   {"float", float_filter},
                   {"format", format_filter},
                   {"indent", indent_filter},
                   {"int", int_filter},
                   {"length", without_arguments<length_of>},
                   {"lower", without_arguments<with_case<Case::Lower>>},
                   {"replace", replace_filter},
                   {"safe", without_arguments<marked_safe>},
                   {"string", without_arguments<to_string>},
                   {"title", without_arguments<with_case<Case::JinjaTitle>>},
                   {"tojson", tojson_filter},
                   {"trim", trim_filter},
                   {"upper", without_arguments<with_case<Case::Upper>>}};
  filters.insert(sequence_filters().begin(), sequence_filters().end());
  return filters;
}

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  static const Builtins filters = all_filters();
  const auto found = filters.find(name);
  if (found == filters.end()) {
    fail("the filter \"{}\" is not supported", abridged(name, 60));
  }
  spend();
  return within("filter", name, [&] { return found->second(subject, arguments); });
}

}  // namespace stagewise::text::jinja
