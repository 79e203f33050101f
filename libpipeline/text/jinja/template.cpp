#include "libpipeline/text/jinja/template.hpp"

#include <nlohmann/json.hpp>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/jinja/interpreter.hpp"

namespace stagewise::text::jinja {
namespace {

Value checked_string(std::string_view bytes, bool is_literal) {
  Text text(bytes, is_literal);
  code_points_of(bytes);  // Throws unless it is UTF-8.
  return Value(std::move(text));
}

Value convert_json(const nlohmann::ordered_json& json, bool is_literal, int& depth) {
  const Level level(depth, most_nesting, "lists and dicts");
  if (json.is_array()) {
    Items items;
    for (const auto& item : json) {
      items.push_back(convert_json(item, is_literal, depth));
    }
    return Value(std::move(items));
  }
  if (json.is_object()) {
    Entries entries;
    for (const auto& entry : json.items()) {
      entries.emplace_back(checked_string(entry.key(), is_literal),
                           convert_json(entry.value(), is_literal, depth));
    }
    return Value(std::move(entries));
  }
  if (json.is_string()) {
    return checked_string(json.get_ref<const std::string&>(), is_literal);
  }
  if (json.is_number_float()) {
    return Value::of_float(json.get<double>());
  }
  if (json.is_number_unsigned() && !std::in_range<std::int64_t>(json.get<std::uint64_t>())) {
    fail("the integer {} is too large", json.get<std::uint64_t>());
  }
  if (json.is_number()) {
    return Value::of_integer(json.get<std::int64_t>());
  }
  return json.is_boolean() ? Value::of_bool(json.get<bool>()) : Value::none();
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > most_source_bytes) {
    fail("the template is longer than the limit of {} MiB", most_source_bytes >> 20);
  }
  code_points_of(source);  // Throws unless it is UTF-8.
  root_ = parse(source);
}

Text Template::render(const Entries& variables, std::int64_t steps) const {
  const Budget budget(steps);
  return Interpreter(variables).render(root_);
}

Value from_json(const nlohmann::ordered_json& json, bool is_literal) {
  int depth = 0;
  return convert_json(json, is_literal, depth);
}

}  // namespace stagewise::text::jinja
