#include "libpipeline/text/jinja/access.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/jinja/builtins.hpp"
#include "libpipeline/text/jinja/loop.hpp"
#include "libpipeline/text/jinja/operators.hpp"
#include "libpipeline/text/jinja/printing.hpp"

namespace stagewise::text::jinja {
namespace {

void require_defined(const Value& object, const Value& key) {
  if (object.is(Kind::Undefined)) {
    fail("cannot read \"{}\" of {}", abridged(to_string(key).text().view(), 60),
         object.description());
  }
}

std::optional<Value> find_attribute(const Value& object, const Value& key) {
  if (!key.is_string()) {
    return std::nullopt;
  }
  if (object.is(Kind::Loop)) {
    return object.loop().attribute(key);
  }
  if (object.is(Kind::Namespace)) {
    const Value* const value = find_entry(object.entries(), key);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  return find_method(object, key);
}

std::optional<Value> find_item(const Value& object, const Value& key) {
  if (object.is(Kind::Dict)) {
    const Value* const value = find_entry(object.entries(), key);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  if (!key.is_integral() || (!object.is_indexed() && !object.is_string())) {
    return std::nullopt;
  }
  const std::int64_t length = object.length();
  const std::int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
  if (index < 0 || index >= length) {
    return std::nullopt;
  }
  if (object.is_indexed()) {
    return object.items()[index];
  }
  const auto bounds = character_bounds(object.text().view());
  return Value(object.text().part(bounds[index], bounds[index + 1]), object.kind());
}

/// The indices `first`, `first + step` and so on.
struct Slice {
  std::int64_t first;
  std::int64_t step;
  std::int64_t count;
};

Slice resolve_slice(std::int64_t length, const Value& start, const Value& stop, const Value& step) {
  const std::int64_t stride =
      step.is(Kind::None) ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) {
    fail("the step of a slice is zero");
  }
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = length + lowest;
  const auto resolve = [&](const Value& bound, std::int64_t otherwise) {
    if (bound.is(Kind::None)) {
      return otherwise;
    }
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), lowest, highest);
  };
  const std::int64_t first = resolve(start, stride > 0 ? lowest : highest);
  const std::int64_t end = resolve(stop, stride > 0 ? highest : lowest);
  const std::int64_t count = (end - first + stride - (stride > 0 ? 1 : -1)) / stride;
  return {first, stride, std::max<std::int64_t>(count, 0)};
}

}  // namespace

Value get_attribute(const Value& object, const Value& key) {
  require_defined(object, key);
  const std::optional<Value> found = find_attribute(object, key);
  return found ? *found : find_item(object, key).value_or(Value::undefined(key));
}

Value get_item(const Value& object, const Value& key) {
  require_defined(object, key);
  const std::optional<Value> found = find_item(object, key);
  return found ? *found : find_attribute(object, key).value_or(Value::undefined(key));
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_indexed() && !object.is_string()) {
    fail("cannot slice {}", object.description());
  }
  const Slice slice = resolve_slice(object.length(), start, stop, step);
  if (object.is_indexed()) {
    Items items;
    for (std::int64_t taken = 0; taken < slice.count; ++taken) {
      items.push_back(object.items()[slice.first + taken * slice.step]);
    }
    return Value(std::move(items), object.kind());
  }
  const auto bounds = character_bounds(object.text().view());
  const std::int64_t run = slice.step == 1 ? slice.count : 1;
  Text text;
  for (std::int64_t taken = 0; taken < slice.count; taken += run) {
    const std::int64_t index = slice.first + taken * slice.step;
    text.append(object.text(), bounds[index], bounds[index + run]);
  }
  return Value(std::move(text), object.kind());
}

}  // namespace stagewise::text::jinja
