#include "libpipeline/pipeline_file/entry.hpp"

#include <algorithm>

#include "libpipeline/io/scalars.hpp"

namespace stagewise {

void Entry::set(std::string name, Entry child) {
  kind = Kind::Map;
  child.key = std::move(name);
  children.push_back(std::move(child));
}

void Entry::set_unless_empty(std::string name, Entry child) {
  if (!child.children.empty()) {
    set(std::move(name), std::move(child));
  }
}

void Entry::append(Entry child) {
  kind = Kind::List;
  children.push_back(std::move(child));
}

std::string Entry::origin() const {
  return fmt::format("{}: line {}: ", printable(file->string()), line);
}

void Entry::refuse(const std::string& cause) const {
  fail("{}{}{}", origin(), key.empty() ? "" : printable(key) + ": ", cause);
}

const std::string& Entry::text() const {
  if (kind != Kind::Text) {
    refuse(kind == Kind::Empty ? "the value is missing" : "it must be a single value");
  }
  return value;
}

bool Entry::flag() const {
  return parsed(io::parse_flag);
}

double Entry::number() const {
  return parsed(io::parse_number);
}

std::int64_t Entry::integer(std::int64_t least, std::int64_t most) const {
  const std::int64_t whole = parsed(io::parse_integer);
  if (whole < least || whole > most) {
    refuse(fmt::format("{} is not from {} to {}", whole, least, most));
  }
  return whole;
}

std::size_t Entry::choice(const std::vector<std::string>& choices) const {
  return parsed([&](const std::string& written) { return io::parse_choice(written, choices); });
}

void Entry::check_version(int newest) const {
  if (integer(1) > newest) {
    refuse(fmt::format("this release reads format version {}, and the file is newer", newest));
  }
}

std::vector<Entry> Entry::list() const {
  if (kind == Kind::Map) {
    refuse("it must be a list");
  }
  return kind == Kind::Text ? std::vector{*this} : children;
}

std::vector<std::string> Entry::texts() const {
  return mapped(list(), &Entry::text);
}

const std::vector<Entry>& Entry::map() const {
  if (kind != Kind::Map && kind != Kind::Empty) {
    refuse("it must be a map, with entries such as \"name: value\"");
  }
  return children;
}

void Entry::allow(const std::vector<std::string>& keys) const {
  for (const Entry& child : map()) {
    if (std::ranges::count(keys, child.key) == 0) {
      fail("{}unknown key {}; the keys here are {}", child.origin(), quote(child.key),
           quote_all(keys));
    }
  }
}

const Entry* Entry::find(std::string_view name) const {
  const auto found = std::ranges::find(map(), name, &Entry::key);
  return found != children.end() ? &*found : nullptr;
}

const Entry& Entry::at(std::string_view name) const {
  const Entry* const child = find(name);
  if (child == nullptr) {
    refuse(fmt::format("{} is missing", quote(name)));
  }
  return *child;
}

bool Entry::is_set(std::string_view name) const {
  const Entry* const child = find(name);
  return child != nullptr && child->flag();
}

const Entry& Entry::operator[](std::string_view name) const {
  static const Entry missing;
  const Entry* const child = find(name);
  return child != nullptr ? *child : missing;
}

}  // namespace stagewise
