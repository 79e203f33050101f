#include <stagewise/library.hpp>

#include "graph/base/error.hpp"
#include "libpipeline/io/scalars.hpp"

namespace stagewise {
namespace {

template <typename Parse>
auto parsed(const std::string& name, const std::string& text, const Parse& parse) {
  return within("setting", name, [&] { return parse(text); });
}

}  // namespace

const std::string* SettingsReader::find(const std::string& name, bool may_be_missing) {
  asked_.insert(name);
  for (const Settings* const settings : {&given_, &inherited_}) {
    if (const auto found = settings->find(name); found != settings->end()) {
      return &found->second;
    }
  }
  if (!may_be_missing) {
    fail("setting {} is missing", quote(name));
  }
  return nullptr;
}

std::string SettingsReader::text(const std::string& name,
                                 const std::optional<std::string>& fallback) {
  const std::string* const value = find(name, fallback.has_value());
  return value != nullptr ? *value : *fallback;
}

std::string SettingsReader::choice(const std::string& name,
                                   const std::vector<std::string>& choices) {
  return choices[parsed(name, text(name, choices.at(0)), [&](const std::string& value) {
    return io::parse_choice(value, choices);
  })];
}

bool SettingsReader::flag(const std::string& name, bool fallback) {
  const std::string* const value = find(name, true);
  return value != nullptr ? parsed(name, *value, io::parse_flag) : fallback;
}

std::int64_t SettingsReader::integer(const std::string& name,
                                     std::optional<std::int64_t> fallback) {
  const std::string* const value = find(name, fallback.has_value());
  return value != nullptr ? parsed(name, *value, io::parse_integer) : *fallback;
}

double SettingsReader::number(const std::string& name, std::optional<double> fallback) {
  const std::string* const value = find(name, fallback.has_value());
  return value != nullptr ? parsed(name, *value, io::parse_number) : *fallback;
}

std::vector<double> SettingsReader::numbers(const std::string& name) {
  const std::string list = text(name, "");
  std::vector<double> values;
  for (std::size_t start = 0; !list.empty() && start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    values.push_back(parsed(name, list.substr(start, end - start), io::parse_number));
    start = end + 1;
  }
  return values;
}

std::filesystem::path SettingsReader::path(const std::string& name) {
  if (refuses_paths_) {
    fail("setting {} is a path, and a worker opens none that it is sent", quote(name));
  }
  paths_.insert(name);
  return folder_ / text(name);
}

}  // namespace stagewise
