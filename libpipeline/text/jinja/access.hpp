#pragma once

#include "libpipeline/text/jinja/value.hpp"

/// Reading the parts of a value, as Jinja's sandbox does. What is missing is undefined, and a part
/// of what is undefined is an error.
namespace stagewise::text::jinja {

/// `object.key`, which prefers a method to an entry of the same name.
Value get_attribute(const Value& object, const Value& key);
/// `object[key]`, which prefers the entry.
Value get_item(const Value& object, const Value& key);
/// `object[start:stop:step]`, with `none` for what is left out.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace stagewise::text::jinja
