#include "libpipeline/text/jinja/value.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"

namespace stagewise::text::jinja {
namespace {

struct Sequence {
  Items items;
  /// Only for a generator.
  bool is_used = false;
};

template <typename T>
std::shared_ptr<T> on_heap(T object) {
  return std::allocate_shared<T>(Counted<T>(), std::move(object));
}

}  // namespace

Value::Value(Text text, Kind kind) : kind_(kind), object_(on_heap(std::move(text))) {}

Value::Value(Items items, Kind kind) : kind_(kind) {
  spend(items.size());
  for (const Value& item : items) {
    nest(item);
  }
  object_ = on_heap(Sequence{std::move(items)});
}

Value::Value(Entries entries) : kind_(Kind::Dict) {
  spend(entries.size());
  for (const auto& [key, value] : entries) {
    nest(key);
    nest(value);
  }
  object_ = on_heap(std::move(entries));
}

Value Value::undefined(const Value& key) {
  Value result;
  result.object_ = key.is_string() ? key.object_ : nullptr;
  return result;
}

Value Value::of_float(double number) {
  if (!std::isfinite(number)) {
    fail("a number that is not finite is not supported");
  }
  return {Kind::Float, std::bit_cast<std::int64_t>(number)};
}

Value Value::of_namespace(Entries& entries) {
  Value result(Kind::Namespace, 0);
  result.object_ = std::shared_ptr<void>(std::shared_ptr<void>(), &entries);
  return result;
}

Value Value::of_loop(std::shared_ptr<Loop> loop, const Value& held) {
  Value result(Kind::Loop, 0);
  result.nest(held);
  result.object_ = std::move(loop);
  return result;
}

Value Value::of_function(Function function, const Value& held) {
  Value result(Kind::Function, 0);
  result.nest(held);
  result.object_ = on_heap(std::move(function));
  return result;
}

void Value::nest(const Value& inner) {
  nesting_ = std::max(nesting_, inner.nesting_ + 1);
  if (nesting_ > most_nesting) {
    fail("lists and dicts nest deeper than the limit of {} levels", most_nesting);
  }
}

bool Value::is_true() const {
  if (is_number()) {
    return number() != 0;
  }
  if (is_string()) {
    return !text().empty();
  }
  if (is_indexed() || is(Kind::View) || is(Kind::Dict)) {
    return length() > 0;
  }
  return !is(Kind::Undefined) && !is(Kind::None);
}

std::string Value::description() const {
  if (is(Kind::Undefined) && object_) {
    return fmt::format("undefined \"{}\"", abridged(static_cast<Text*>(object_.get())->view(), 60));
  }
  static constexpr std::array names{"an undefined value",
                                    "none",
                                    "a boolean",
                                    "an integer",
                                    "a float",
                                    "a string",
                                    "a string marked safe",
                                    "a list",
                                    "a tuple",
                                    "a range",
                                    "a view of a dict",
                                    "a generator",
                                    "a dict",
                                    "a namespace",
                                    "a loop",
                                    "a function"};
  return names.at(static_cast<std::size_t>(kind_));
}

void Value::require(bool is_right, std::string_view expected) const {
  if (!is_right) {
    fail("expected {}, but got {}", expected, description());
  }
}

std::int64_t Value::integer() const {
  require(is_integral(), "an integer");
  return integer_;
}

double Value::number() const {
  require(is_number(), "a number");
  return is(Kind::Float) ? std::bit_cast<double>(integer_) : static_cast<double>(integer_);
}

const Text& Value::text() const {
  require(is_string(), "a string");
  return *static_cast<Text*>(object_.get());
}

const Text& Value::plain_text() const {
  if (is(Kind::Markup)) {
    fail("this operation on a string marked safe is not supported");
  }
  return text();
}

const Items& Value::items() const {
  require(has_items(), "a list");
  return static_cast<Sequence*>(object_.get())->items;
}

const Entries& Value::entries() const {
  require(is(Kind::Dict) || is(Kind::Namespace), "a dict");
  return *static_cast<Entries*>(object_.get());
}

Entries& Value::namespace_entries() const {
  require(is(Kind::Namespace), "a namespace");
  return *static_cast<Entries*>(object_.get());
}

Loop& Value::loop() const {
  require(is(Kind::Loop), "a loop");
  return *static_cast<Loop*>(object_.get());
}

const Function& Value::function() const {
  require(is(Kind::Function), "a function");
  return *static_cast<Function*>(object_.get());
}

Value Value::iterated() const {
  if (is(Kind::Generator) && std::exchange(static_cast<Sequence*>(object_.get())->is_used, true)) {
    fail("reading a generator twice is not supported; pass it through the filter \"list\"");
  }
  if (has_items()) {
    spend(items().size() / 4);
    return *this;
  }
  Items result;
  if (is(Kind::Dict)) {
    for (const auto& entry : entries()) {
      result.push_back(entry.first);
    }
  } else if (is_string()) {
    const auto bounds = character_bounds(plain_text().view());
    for (std::size_t index = 1; index < bounds.size(); ++index) {
      result.emplace_back(text().part(bounds[index - 1], bounds[index]));
    }
  } else {
    require(is(Kind::Undefined), "something to iterate over");
  }
  return Value(std::move(result));
}

std::int64_t Value::length() const {
  if (is_string()) {
    return static_cast<std::int64_t>(count_characters(text().view()));
  }
  if (is_indexed() || is(Kind::View)) {
    return std::ssize(items());
  }
  require(is(Kind::Dict) || is(Kind::Undefined), "something with a length");
  return is(Kind::Dict) ? std::ssize(entries()) : 0;
}

std::vector<std::optional<Value>> Arguments::bind(const std::vector<std::string_view>& parameters,
                                                  std::size_t required) const {
  if (positional.size() > parameters.size()) {
    fail("got {} arguments, but takes at most {}", positional.size(), parameters.size());
  }
  spend(parameters.size() * (1 + named.size()));
  std::vector<std::optional<Value>> bound(positional.begin(), positional.end());
  bound.resize(parameters.size());
  for (const auto& [key, value] : named) {
    const std::string_view name = key.text().view();
    const std::size_t index = std::ranges::find(parameters, name) - parameters.begin();
    if (index == parameters.size() || bound[index]) {
      fail("the argument {} is unknown or given twice", quote(name));
    }
    bound[index] = value;
  }
  for (std::size_t index = 0; index < required; ++index) {
    if (!bound[index]) {
      fail("the argument {} is missing", quote(parameters[index]));
    }
  }
  return bound;
}

}  // namespace stagewise::text::jinja
