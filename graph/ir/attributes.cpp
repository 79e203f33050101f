#include "graph/ir/attributes.hpp"

#include <algorithm>
#include <mutex>
#include <typeindex>

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise {

struct Attributes::Parsed {
  std::mutex mutex;
  std::map<std::type_index, std::shared_ptr<const void>> forms;
};

Attributes::Attributes(std::initializer_list<Map::value_type> entries)
    : entries_(entries), parsed_(std::make_shared<Parsed>()) {}

void Attributes::set(std::string name, Attribute value) {
  entries_[std::move(name)] = std::move(value);
  parsed_ = std::make_shared<Parsed>();
}

Attributes Attributes::without(std::initializer_list<std::string_view> names) const {
  Attributes rest;
  for (const auto& [name, value] : entries_) {
    if (std::ranges::count(names, name) == 0) {
      rest.set(name, value);
    }
  }
  return rest;
}

std::shared_ptr<const void> Attributes::find_parsed(
    const std::type_info& kind, const std::function<std::shared_ptr<const void>()>& parse) const {
  if (!parsed_) {
    return parse();
  }
  const std::lock_guard lock(parsed_->mutex);
  std::shared_ptr<const void>& form = parsed_->forms[kind];
  return form = form ? form : parse();
}

std::vector<std::string> Attributes::texts(std::string_view name) const {
  const auto* const values = find<std::vector<std::string>>(name);
  return values != nullptr ? *values : std::vector<std::string>();
}

std::vector<double> Attributes::reals(const std::string& name) const {
  const auto found = entries_.find(has(name + "_as_tensor") ? name + "_as_tensor" : name);
  if (found == entries_.end()) {
    return {};
  }
  if (const auto* const tensor = std::get_if<Tensor>(&found->second)) {
    return to_vector<double>(*tensor);
  }
  const auto& values = required<std::vector<float>>(name);
  return {values.begin(), values.end()};
}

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
