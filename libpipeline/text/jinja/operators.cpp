#include "libpipeline/text/jinja/operators.hpp"

#include <algorithm>
#include <cmath>

#include "graph/base/error.hpp"
#include "libpipeline/text/jinja/printing.hpp"
#include "libpipeline/text/jinja/strings.hpp"

namespace stagewise::text::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view symbol, const Value& left, const Value& right) {
  fail("cannot apply {} to {} and {}", quote(symbol), left.description(), right.description());
}

/// Holds any integer and any float without rounding.
long double exactly(const Value& number) {
  return number.is_integral() ? static_cast<long double>(number.integer()) : number.number();
}

bool is_list_or_tuple(const Value& value) {
  return value.is(Kind::List) || value.is(Kind::Tuple);
}

bool equal_entries(const Entries& left, const Entries& right) {
  return left.size() == right.size() && std::ranges::all_of(left, [&](const auto& entry) {
           const Value* const other = find_entry(right, entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

void require_key(const Value& key) {
  if (key.is(Kind::List) || key.is(Kind::Dict)) {
    fail("{} cannot be the key of a dict", key.description());
  }
}

Value calculate_integers(std::string_view symbol, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (right == -1) {
    overflows = symbol == "//" && __builtin_mul_overflow(left, right, &result);
  } else {
    // Python rounds a quotient down, where C++ rounds it towards zero.
    const std::int64_t correction = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
    result = symbol == "//" ? left / right - correction : left % right + correction * right;
  }
  if (overflows) {
    fail("an integer of more than 64 bits is not supported");
  }
  return Value::of_integer(result);
}

Value calculate_numbers(std::string_view symbol, const Value& left, const Value& right) {
  if ((symbol[0] == '/' || symbol == "%") && right.number() == 0) {
    fail("division by zero");
  }
  if (symbol == "/") {
    return Value::of_float(left.number() / right.number());
  }
  if (left.is_integral() && right.is_integral()) {
    return calculate_integers(symbol, left.integer(), right.integer());
  }
  if (symbol == "//" || symbol == "%") {
    fail("{} on floats is not supported", quote(symbol));
  }
  if (symbol == "*") {
    return Value::of_float(left.number() * right.number());
  }
  return Value::of_float(left.number() + (symbol == "+" ? right.number() : -right.number()));
}

Value concatenated(const Value& left, const Value& right, Kind kind) {
  Text result = left.text();
  spend(result.size() / 128);
  result.append(right.text());
  return Value(std::move(result), kind);
}

Value repeated(const Value& sequence, std::int64_t times) {
  times = sequence.is_true() ? times : 0;
  if (sequence.is_string()) {
    Text result;
    for (; times > 0; --times) {
      result.append(sequence.text());
    }
    return Value(std::move(result), sequence.kind());
  }
  Items result;
  for (; times > 0; --times) {
    result.insert(result.end(), sequence.items().begin(), sequence.items().end());
  }
  return Value(std::move(result), sequence.kind());
}

bool can_repeat(const Value& sequence, const Value& times) {
  return (sequence.is_string() || is_list_or_tuple(sequence)) && times.is_integral();
}

Value sum_of_sequences(const Value& left, const Value& right) {
  if (left.is(Kind::String) && right.is(Kind::String)) {
    return concatenated(left, right, Kind::String);
  }
  if (left.is_string() && right.is_string()) {
    return concatenated(escape_html(left), escape_html(right), Kind::Markup);
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) {
    refuse_operands("+", left, right);
  }
  Items result = left.items();
  result.insert(result.end(), right.items().begin(), right.items().end());
  return Value(std::move(result), left.kind());
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  spend();
  if (left.is_string() && right.is_string()) {
    spend(std::min(left.text().size(), right.text().size()) / 128);
    return left.text().view() == right.text().view();
  }
  if (left.is_number() && right.is_number()) {
    return exactly(left) == exactly(right);
  }
  if (left.kind() != right.kind()) {
    return false;
  }
  if (left.is_indexed()) {
    return std::ranges::equal(left.items(), right.items(), equal);
  }
  if (left.is(Kind::Dict)) {
    return equal_entries(left.entries(), right.entries());
  }
  if (!left.is(Kind::Undefined) && !left.is(Kind::None)) {
    refuse_operands("==", left, right);
  }
  return true;
}

bool less(const Value& left, const Value& right) {
  spend();
  if (left.is_number() && right.is_number()) {
    return exactly(left) < exactly(right);
  }
  if (left.is_string() && right.is_string()) {
    spend(std::min(left.text().size(), right.text().size()) / 128);
    return left.text().view() < right.text().view();
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) {
    fail("cannot order {} and {}", left.description(), right.description());
  }
  const auto [first, second] = std::ranges::mismatch(left.items(), right.items(), equal);
  return second != right.items().end() && (first == left.items().end() || less(*first, *second));
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) {
    return find_bytes(container.text().view(), item.text().view()) != npos;
  }
  if (container.is(Kind::Dict)) {
    require_key(item);
    return find_entry(container.entries(), item) != nullptr;
  }
  const Value all = container.iterated();
  return std::ranges::any_of(all.items(), [&](const Value& other) { return equal(item, other); });
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==" || symbol == "!=") {
    return equal(left, right) == (symbol == "==");
  }
  if (symbol == "in" || symbol == "not in") {
    return contains(right, left) == (symbol == "in");
  }
  if (symbol == "<" || symbol == ">=") {
    return less(left, right) == (symbol == "<");
  }
  return less(right, left) == (symbol == ">");
}

Value calculate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") {
    return concatenated(to_string(left), to_string(right), Kind::String);
  }
  if (left.is_number() && right.is_number()) {
    return calculate_numbers(symbol, left, right);
  }
  if (symbol == "+") {
    return sum_of_sequences(left, right);
  }
  if (symbol == "*" && can_repeat(left, right)) {
    return repeated(left, right.integer());
  }
  if (symbol == "*" && can_repeat(right, left)) {
    return repeated(right, left.integer());
  }
  if (symbol == "%" && left.is_string()) {
    return Value(
        format_percent(left.plain_text(), right.is(Kind::Tuple) ? right.items() : Items{right}));
  }
  refuse_operands(symbol, left, right);
}

const Value* find_entry(const Entries& entries, const Value& key) {
  for (const auto& [other, value] : entries) {
    if (equal(key, other)) {
      return &value;
    }
  }
  return nullptr;
}

void set_entry(Entries& entries, const Value& key, Value value) {
  require_key(key);
  for (auto& [other, old] : entries) {
    if (equal(key, other)) {
      old = std::move(value);
      return;
    }
  }
  entries.emplace_back(key, std::move(value));
}

}  // namespace stagewise::text::jinja
