#pragma once

#include "libpipeline/text/jinja/value.hpp"

/// Python's comparisons and arithmetic, for the interpreter and for filters and tests.
namespace stagewise::text::jinja {

bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);
bool contains(const Value& container, const Value& item);

/// `symbol` is one of `==`, `!=`, `<`, `<=`, `>`, `>=`, `in` and `not in`.
bool compare(std::string_view symbol, const Value& left, const Value& right);
/// `symbol` is one of `+`, `-`, `*`, `/`, `//`, `%` and `~`.
Value calculate(std::string_view symbol, const Value& left, const Value& right);

/// Null if no entry has that key.
const Value* find_entry(const Entries& entries, const Value& key);
void set_entry(Entries& entries, const Value& key, Value value);

}  // namespace stagewise::text::jinja
