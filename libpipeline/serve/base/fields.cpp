#include "libpipeline/serve/base/fields.hpp"

#include <algorithm>

#include "graph/base/text.hpp"
#include "libpipeline/serve/base/refusal.hpp"

namespace stagewise::serve {

Fields::Fields(const Json& json, std::string path) : json_(&json), path_(std::move(path)) {
  if (!json.is_object()) {
    throw Refusal(Status::Invalid, quote(path_) + " must be an object", path_);
  }
}

std::string Fields::path_of(const std::string& key) const {
  return path_.empty() ? key : path_ + "." + key;
}

void Fields::refuse(const std::string& key, std::string_view complaint) const {
  const std::string path = legible(path_of(key.substr(0, 100)));
  throw Refusal(Status::Invalid, fmt::format("{} {}", quote(path), complaint), path);
}

const Json* Fields::find(const std::string& key) {
  const auto found = json_->find(key);
  if (found == json_->end() || found->is_null()) {
    return nullptr;
  }
  asked_.insert(key);
  return &*found;
}

const Json& Fields::required(const std::string& key) {
  const Json* const value = find(key);
  if (value == nullptr) {
    refuse(key, "is missing");
  }
  return *value;
}

std::optional<std::string> Fields::text(const std::string& key) {
  const Json* const value = find(key);
  if (value != nullptr && !value->is_string()) {
    refuse(key, "must be a string");
  }
  return value != nullptr ? std::optional(value->get<std::string>()) : std::nullopt;
}

std::string Fields::required_text(const std::string& key) {
  required(key);
  return *text(key);
}

std::optional<bool> Fields::flag(const std::string& key) {
  const Json* const value = find(key);
  if (value != nullptr && !value->is_boolean()) {
    refuse(key, "must be true or false");
  }
  return value != nullptr ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<double> Fields::number(const std::string& key, double least, double most) {
  const Json* const value = find(key);
  if (value == nullptr) {
    return std::nullopt;
  }
  if (!value->is_number() || value->get<double>() < least || value->get<double>() > most) {
    refuse(key, fmt::format("must be a number from {} to {}", least, most));
  }
  return value->get<double>();
}

std::optional<std::int64_t> Fields::integer(const std::string& key, std::int64_t least,
                                            std::int64_t most) {
  const Json* const value = find(key);
  if (value == nullptr) {
    return std::nullopt;
  }
  const bool fits = value->is_number_unsigned()
                        ? std::in_range<std::int64_t>(value->get<std::uint64_t>())
                        : value->is_number_integer();
  if (!fits || value->get<std::int64_t>() < least || value->get<std::int64_t>() > most) {
    refuse(key, fmt::format("must be a whole number from {} to {}", least, most));
  }
  return value->get<std::int64_t>();
}

Fields Fields::object(const std::string& key) {
  static const Json empty = Json::object();
  const Json* const value = find(key);
  return Fields(value != nullptr ? *value : empty, path_of(key));
}

std::vector<Fields> Fields::objects(const std::string& key) {
  const Json* const list = find(key);
  if (list != nullptr && !list->is_array()) {
    refuse(key, "must be a list");
  }
  std::vector<Fields> items;
  while (list != nullptr && items.size() < list->size()) {
    items.emplace_back((*list)[items.size()], fmt::format("{}[{}]", path_of(key), items.size()));
  }
  return items;
}

void Fields::ignore(std::initializer_list<const char*> keys) {
  for (const char* const key : keys) {
    find(key);
  }
}

void Fields::allow_only(const std::string& key, const std::vector<Json>& values) {
  if (const Json* const value = find(key);
      value != nullptr && std::ranges::find(values, *value) == values.end()) {
    const auto texts = mapped(values, [](const Json& allowed) { return io::to_text(allowed); });
    refuse(key, values.empty() ? "is not supported by this server"
                               : "is supported by this server only as " + joined(texts, " or "));
  }
}

void Fields::refuse_others() const {
  for (const auto& field : json_->items()) {
    if (!field.value().is_null() && !asked_.contains(field.key())) {
      refuse(field.key(), "is not supported by this server");
    }
  }
}

}  // namespace stagewise::serve
