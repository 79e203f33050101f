#include "libpipeline/text/jinja/loop.hpp"

#include "graph/base/error.hpp"

namespace stagewise::text::jinja {

bool Loop::reaches(std::int64_t index) {
  while (std::ssize(accepted_) <= index && tested_ < source_.items().size()) {
    spend();
    const Value& candidate = source_.items()[tested_++];
    if (!condition_ || condition_(candidate)) {
      accepted_.push_back(candidate);
    }
  }
  return index < std::ssize(accepted_);
}

bool Loop::advance() {
  const bool has_next = reaches(index_ + 1);
  index_ += has_next ? 1 : 0;
  return has_next;
}

std::int64_t Loop::length() {
  reaches(std::ssize(source_.items()));
  return std::ssize(accepted_);
}

Value Loop::attribute(const Value& key) {
  if (is_closed_) {
    fail("using \"loop\" after the end of its loop is not supported");
  }
  const std::string_view name = key.text().view();
  const int base = name.ends_with('0') ? 0 : 1;
  if (name == "index" || name == "index0") {
    return Value::of_integer(index_ + base);
  }
  if (name == "first" || name == "last") {
    return Value::of_bool(name == "first" ? index_ == 0 : !reaches(index_ + 1));
  }
  if (name == "length") {
    return Value::of_integer(length());
  }
  if (name == "revindex" || name == "revindex0") {
    return Value::of_integer(length() - 1 - index_ + base);
  }
  if (name == "previtem" && index_ > 0) {
    return accepted_[index_ - 1];
  }
  if (name == "nextitem" && reaches(index_ + 1)) {
    return accepted_[index_ + 1];
  }
  if (name == "depth" || name == "depth0") {
    return Value::of_integer(base);
  }
  if (name == "cycle" || name == "changed") {
    fail("\"loop.{}\" is not supported", name);
  }
  return Value::undefined(key);
}

}  // namespace stagewise::text::jinja
