#include "graph/ir/attributes.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace stagewise {

std::int64_t Attributes::integer(std::string_view name, std::int64_t fallback) const {
  const auto* const value = find<std::int64_t>(name);
  return value != nullptr ? *value : fallback;
}

bool Attributes::flag(std::string_view name, bool fallback) const {
  return integer(name, fallback ? 1 : 0) != 0;
}

float Attributes::number(std::string_view name, float fallback) const {
  const auto* const value = find<float>(name);
  return value != nullptr ? *value : fallback;
}

Integers Attributes::integers(std::string_view name, Integers fallback) const {
  if (const auto* const value = find<Integers>(name)) {
    return *value;
  }
  return fallback;
}

std::string_view Attributes::choice(std::string_view name,
                                    std::initializer_list<std::string_view> choices) const {
  const auto* const value = find<std::string>(name);
  if (value == nullptr || value->empty()) {
    return *choices.begin();
  }
  if (std::ranges::find(choices, *value) == choices.end()) {
    fail("{} {} is not supported; it may be {}", name, quote(*value), quote_all(choices));
  }
  return *value;
}

void Attributes::fail_on_attribute(std::string_view name, std::string_view fault) {
  fail("attribute {} {}", quote(name), fault);
}

}  // namespace stagewise
