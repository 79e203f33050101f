#include "libpipeline/checkpoint/fields.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/io/json_document.hpp"
#include "libpipeline/io/text_file.hpp"

namespace stagewise::checkpoint {
namespace {

using nlohmann::json;

bool is_positive(const json& value) {
  return value.is_number() && value.get<double>() >= std::numeric_limits<float>::min() &&
         value.get<double>() <= std::numeric_limits<float>::max();
}

bool is_size(const json& value) {
  return value.is_number_unsigned() && value.get<std::int64_t>() >= 0;
}

auto list_of(const auto& fits) {
  return [fits](const json& value) {
    return value.is_array() && std::all_of(value.begin(), value.end(), fits);
  };
}

}  // namespace

Fields Fields::parse(std::string_view text) {
  const auto parsed = std::make_shared<const json>(io::parse_json(text));
  if (!parsed->is_object()) {
    fail("it is not a JSON object");
  }
  return Fields(parsed);
}

std::vector<Fields> Fields::parse_list(std::string_view text) {
  const auto parsed = std::make_shared<const json>(io::parse_json(text));
  if (!list_of(std::mem_fn(&json::is_object))(*parsed)) {
    fail("it is not a JSON list of objects");
  }
  return mapped(*parsed, [&](const json& item) { return Fields({parsed, &item}); });
}

template <typename Fits>
const json& Fields::required(const std::string& key, std::string_view kind,
                             const Fits& fits) const {
  if (!has(key)) {
    fail("{} is missing", quote(key));
  }
  const json& value = object_->at(key);
  if (!std::invoke(fits, value)) {
    fail("{} must be {}{}", quote(key), kind,
         value.is_structured() ? "" : ", but is " + abridged(value.dump(), 60));
  }
  return value;
}

std::vector<std::string> Fields::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : object_->items()) {
    keys.push_back(item.key());
  }
  return keys;
}

bool Fields::has(const std::string& key) const {
  return object_->contains(key) && !is_null(key);
}

bool Fields::is_list(const std::string& key) const {
  return has(key) && object_->at(key).is_array();
}

bool Fields::is_object(const std::string& key) const {
  return has(key) && object_->at(key).is_object();
}

bool Fields::is_null(const std::string& key) const {
  return object_->contains(key) && object_->at(key).is_null();
}

Fields Fields::object(const std::string& key) const {
  return has(key) ? Fields({object_, &required(key, "an object", &json::is_object)}) : parse("{}");
}

bool Fields::flag(const std::string& key, bool fallback) const {
  return has(key) ? required(key, "true or false", &json::is_boolean).get<bool>() : fallback;
}

std::string Fields::text(const std::string& key, std::optional<std::string> fallback) const {
  return fallback && !has(key) ? *std::move(fallback)
                               : required(key, "a string", &json::is_string).get<std::string>();
}

std::int64_t Fields::count(const std::string& key, std::optional<std::int64_t> fallback,
                           std::int64_t least) const {
  if (fallback && !has(key)) {
    return *fallback;
  }
  const auto fits = [&](const json& value) {
    const double number = value.is_number() ? value.get<double>() : -1;
    return number == std::floor(number) && number >= static_cast<double>(least) &&
           number <= largest_count;
  };
  return required(key, fmt::format("a whole number from {} to {}", least, largest_count), fits)
      .get<std::int64_t>();
}

double Fields::positive(const std::string& key, std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback
                               : required(key, "a number above 0", is_positive).get<double>();
}

std::vector<std::string> Fields::texts(const std::string& key) const {
  return required(key, "a list of strings", list_of(std::mem_fn(&json::is_string)));
}

std::vector<double> Fields::positives(const std::string& key) const {
  return required(key, "a list of numbers above 0", list_of(&is_positive));
}

std::vector<std::int64_t> Fields::sizes(const std::string& key) const {
  return required(key, "a list of whole numbers from 0 on", list_of(&is_size));
}

void with_fields(const std::filesystem::path& file,
                 const std::function<void(const Fields&)>& read) {
  if (std::error_code missing; exists(file, missing)) {
    with_context(naming(file), [&] { read(Fields::parse(io::read_text(file))); });
  }
}

}  // namespace stagewise::checkpoint
