#pragma once

#include <list>
#include <map>

#include "libpipeline/text/jinja/value.hpp"

/// The filters, tests, methods and functions that a template can call. A name that we lack is an
/// error when it is called, and not before.
namespace stagewise::text::jinja {

/// A filter or a method.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);
using Builtins = std::map<std::string_view, Builtin>;

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

/// The filters that go through a sequence.
const Builtins& sequence_filters();
/// A dict's entries, as tuples.
Items pairs_of(const Value& dict);

/// The method, bound to `object`, if Python has one of that name. One that would change the object
/// is undefined, as in Jinja's immutable sandbox.
std::optional<Value> find_method(const Value& object, const Value& key);

/// The entries of all the namespaces of one rendering.
using Namespaces = std::list<Entries, Counted<Entries>>;

/// A function such as `range` or `raise_exception`, or else an undefined value.
Value find_global(const Value& key, Namespaces& namespaces);

}  // namespace stagewise::text::jinja
