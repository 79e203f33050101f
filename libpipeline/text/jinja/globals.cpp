// The functions that Jinja and transformers give every template.

#include <array>
#include <clocale>
#include <ctime>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/jinja/builtins.hpp"
#include "libpipeline/text/jinja/operators.hpp"
#include "libpipeline/text/jinja/printing.hpp"

namespace stagewise::text::jinja {
namespace {

Value range_function(const Arguments& arguments) {
  const Items& given = arguments.positional;
  if (given.empty() || given.size() > 3 || !arguments.named.empty()) {
    fail("\"range\" takes one to three integers");
  }
  std::int64_t next = given.size() > 1 ? given[0].integer() : 0;
  const std::int64_t stop = given[given.size() > 1 ? 1 : 0].integer();
  const std::int64_t step = given.size() > 2 ? given[2].integer() : 1;
  if (step == 0) {
    fail("the step of a range is zero");
  }
  Items items;
  while (step > 0 ? next < stop : next > stop) {
    if (std::ssize(items) == most_range_items) {
      fail("a range is longer than the limit of {} items", most_range_items);
    }
    items.push_back(Value::of_integer(next));
    if (__builtin_add_overflow(next, step, &next)) {
      break;
    }
  }
  return Value(std::move(items), Kind::Range);
}

/// What Python's `dict` makes of a dict or of pairs, and of named arguments.
Entries entries_from(const Arguments& arguments) {
  Entries entries;
  if (const auto first = Arguments{arguments.positional}.bind({"entries"})[0]) {
    if (first->is(Kind::Undefined)) {
      fail("expected a dict, but got {}", first->description());
    }
    const Value pairs = first->is(Kind::Dict) ? Value(pairs_of(*first)) : first->iterated();
    for (const Value& pair : pairs.items()) {
      if (pair.items().size() != 2) {
        fail("expected a key and a value, but got {} items", pair.items().size());
      }
      set_entry(entries, pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [key, value] : arguments.named) {
    set_entry(entries, key, value);
  }
  return entries;
}

Value raise_exception(const Arguments& arguments) {
  const Value message = to_string(*arguments.bind({"message"}, 1)[0]);
  fail("the template says: {}", abridged(message.text().view(), 1000));
}

Value strftime_now(const Arguments& arguments) {
  const Value given = *arguments.bind({"format"}, 1)[0];
  const std::string_view format = given.text().view();
  spend(format.size() * 4);
  // Python treats some of the other directives itself, and widths could be huge.
  for (std::size_t place = format.find('%'); place != npos; place = format.find('%', place + 1)) {
    place += format.substr(place).starts_with("%-") ? 2 : 1;
    if (place == format.size() ||
        std::string_view("aAbBcCdDeFgGhHIjklmMnpRStTuUVwWxXyY%").find(format[place]) == npos) {
      fail("the time format \"{}\" is not supported", abridged(format, 60));
    }
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  // Python names months in English, whatever the locale of the program around us.
  static const auto english = newlocale(LC_ALL_MASK, "C", nullptr);
  std::array<char, 1024> buffer{};
  const std::size_t size =
      strftime_l(buffer.data(), buffer.size(), std::string(format).c_str(), &local, english);
  if (size == 0 && !format.empty()) {
    fail("the formatted time is longer than the limit of {} bytes", buffer.size() - 1);
  }
  return Value(Text({buffer.data(), size}, !given.text().literal_ranges().empty()));
}

}  // namespace

Value find_global(const Value& key, Namespaces& namespaces) {
  const std::string_view name = key.text().view();
  if (name == "range") {
    return Value::of_function(range_function);
  }
  if (name == "raise_exception") {
    return Value::of_function(raise_exception);
  }
  if (name == "strftime_now") {
    return Value::of_function(strftime_now);
  }
  if (name == "dict") {
    return Value::of_function([](const Arguments& given) { return Value(entries_from(given)); });
  }
  if (name == "namespace") {
    return Value::of_function([&namespaces](const Arguments& given) {
      return Value::of_namespace(namespaces.emplace_back(entries_from(given)));
    });
  }
  if (is_among(name, "cycler joiner lipsum self")) {
    fail("{} is not supported", quote(name));
  }
  return Value::undefined(key);
}

}  // namespace stagewise::text::jinja
