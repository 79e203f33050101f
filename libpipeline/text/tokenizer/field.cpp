#include "libpipeline/text/tokenizer/field.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/tokenizer/limits.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {

Field::operator bool() const {
  return json_ != nullptr && !json_->is_null();
}

bool Field::is_text() const {
  return *this && json_->is_string();
}

bool Field::is_list() const {
  return *this && json_->is_array();
}

Field Field::operator[](const std::string& key) const {
  require(!*this || json_->is_object(), "an object");
  return {*this && json_->contains(key) ? &json_->at(key) : nullptr,
          path_.empty() ? key : path_ + "." + key};
}

Field Field::item(std::size_t index) const {
  return {index < size() ? &(*json_)[index] : nullptr, fmt::format("{}[{}]", path_, index)};
}

std::size_t Field::size() const {
  require(is_list(), "a list");
  return json_->size();
}

void Field::for_each_member(
    const std::function<void(const std::string&, const Field&)>& visit) const {
  require(*this && json_->is_object(), "an object");
  for (const auto& [key, value] : json_->get_ref<const nlohmann::json::object_t&>()) {
    visit(key, Field(&value, path_ + "." + key));
  }
}

const std::string& Field::text() const {
  require(is_text(), "a string");
  return json_->get_ref<const std::string&>();
}

std::string Field::text(std::string_view fallback) const {
  return *this ? text() : std::string(fallback);
}

const std::string& Field::character() const {
  require(!text().empty() && character_at(text(), 0).size == text().size(), "one character");
  return text();
}

std::size_t Field::choice(const std::vector<std::string_view>& choices) const {
  const auto found = std::ranges::find(choices, text());
  if (found == choices.end()) {
    refuse(fmt::format("{} is not one of {}", quote(text()), quote_all(choices)));
  }
  return found - choices.begin();
}

bool Field::flag(bool fallback) const {
  require(!*this || json_->is_boolean(), "true or false");
  return *this ? json_->get<bool>() : fallback;
}

double Field::number() const {
  require(*this && json_->is_number(), "a number");
  return json_->get<double>();
}

std::size_t Field::count() const {
  require(*this && json_->is_number_unsigned(), "a whole number that is not negative");
  return json_->get<std::size_t>();
}

Token Field::id() const {
  if (count() >= limits::vocabulary) {
    refuse(fmt::format("the id is {}, but must be below {}", count(), limits::vocabulary));
  }
  return static_cast<Token>(count());
}

std::vector<Field> Field::steps(const std::string& key) const {
  std::vector<Field> found;
  std::vector<Field> pending(*this ? 1 : 0, *this);
  for (int seen = 1; !pending.empty(); ++seen) {
    if (seen > limits::tokenizer_steps) {
      refuse(fmt::format("it has more than {} steps", limits::tokenizer_steps));
    }
    const Field step = std::move(pending.back());
    pending.pop_back();
    if (step["type"].text() != "Sequence") {
      found.push_back(step);
      continue;
    }
    for (std::size_t index = step[key].size(); index > 0; --index) {
      pending.push_back(step[key].item(index - 1));
    }
  }
  return found;
}

void Field::refuse(std::string_view problem) const {
  fail("{}: {}", abridged(path_, 120), problem);
}

void Field::refuse_type() const {
  refuse(fmt::format("the type {} is not supported", quote((*this)["type"].text())));
}

void Field::require(bool is_right, std::string_view kind) const {
  if (!is_right) {
    fail("{} {} {}", abridged(path_, 120), *this ? "must be" : "is missing, and must be", kind);
  }
}

}  // namespace stagewise::text
