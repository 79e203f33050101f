// The plain forms of Python's two ways to format a string. Widths and precisions are refused.

#include <charconv>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/jinja/operators.hpp"
#include "libpipeline/text/jinja/printing.hpp"
#include "libpipeline/text/jinja/strings.hpp"

namespace stagewise::text::jinja {
namespace {

const Value& value_to_format(const Items& values, std::size_t index) {
  if (index >= values.size()) {
    fail("the format needs more than {} values", values.size());
  }
  return values[index];
}

/// `field` is what stands between braces. `next` counts the empty ones.
const Value& field_value(std::string_view field, const Arguments& arguments, std::size_t& next) {
  if (field.empty()) {
    return value_to_format(arguments.positional, next++);
  }
  std::size_t index = 0;
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), index);
  if (error == std::errc() && end == field.data() + field.size()) {
    return value_to_format(arguments.positional, index);
  }
  const Value* const value = find_entry(arguments.named, Value(field));
  if (value == nullptr) {
    fail("the field \"{{{}}}\" has no value or is not supported", abridged(field, 60));
  }
  return *value;
}

}  // namespace

Text format_percent(const Text& format, const Items& values) {
  const std::string_view bytes = format.view();
  Text result;
  std::size_t used = 0;
  std::size_t begin = 0;
  for (std::size_t place = bytes.find('%'); place != npos; place = bytes.find('%', begin)) {
    result.append(format, begin, place);
    const std::string_view field = bytes.substr(place, 2);
    if (field == "%%") {
      result.append(format, place, place + 1);
    } else if (field == "%s") {
      result.append(to_string(value_to_format(values, used++)).text());
    } else if (field == "%d") {
      result.append(std::to_string(value_to_format(values, used++).integer()));
    } else {
      fail("the format \"{}\" is not supported", legible(field));
    }
    begin = place + 2;
  }
  if (used < values.size()) {
    fail("the format takes {} values, but got {}", used, values.size());
  }
  result.append(format, begin);
  return result;
}

Text format_braces(const Text& format, const Arguments& arguments) {
  const std::string_view bytes = format.view();
  spend(bytes.size() / 4);
  Text result;
  std::size_t next = 0;
  std::size_t begin = 0;
  for (std::size_t place = bytes.find_first_of("{}"); place != npos;
       place = bytes.find_first_of("{}", begin)) {
    result.append(format, begin, place);
    if (place + 1 < bytes.size() && bytes[place + 1] == bytes[place]) {
      result.append(format, place, place + 1);
      begin = place + 2;
      continue;
    }
    const std::size_t end = bytes.find('}', place);
    if (end == npos || end == place) {
      fail("the format has an unmatched brace");
    }
    const std::string_view field = bytes.substr(place + 1, end - place - 1);
    result.append(to_string(field_value(field, arguments, next)).text());
    begin = end + 1;
  }
  result.append(format, begin);
  return result;
}

}  // namespace stagewise::text::jinja
