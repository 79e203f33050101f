#include "libpipeline/pipeline_file/environment.hpp"

#include <cstdlib>
#include <map>

#include "graph/base/limits.hpp"

namespace stagewise {
namespace {

/// Works on values that are already parsed, so a variable's text is never read as YAML.
class Substitution {
 public:
  /// `declared` is a map from names to defaults, or a list of names.
  explicit Substitution(const Entry& declared) {
    const bool are_names = declared.kind != Entry::Kind::Map;
    for (const Entry& variable : are_names ? declared.list() : declared.map()) {
      const std::string& name = are_names ? variable.text() : variable.key;
      if (name.empty() || name.find_first_of("=${} ") != std::string::npos) {
        variable.refuse(quote(name) + R"( is not a variable's name; write "NAME: default")");
      }
      const bool has_default = !are_names && variable.kind != Entry::Kind::Empty;
      const char* const fallback = has_default ? variable.text().c_str() : nullptr;
      const char* const value = std::getenv(name.c_str());
      if (value == nullptr && fallback == nullptr) {
        fail("{}the environment variable {} is not set, and has no default here", variable.origin(),
             quote(name));
      }
      values_[name] = value != nullptr ? value : fallback;
    }
  }

  void apply(Entry& entry) {
    entry.value = expanded(entry);
    for (Entry& child : entry.children) {
      apply(child);
    }
  }

 private:
  std::string expanded(const Entry& entry) {
    std::string text;
    std::string_view rest = entry.value;
    for (std::size_t start = 0; (start = rest.find("${")) != std::string_view::npos;) {
      if (start > 0 && rest[start - 1] == '$') {
        (text += rest.substr(0, start)) += '{';
        rest.remove_prefix(start + 2);
        continue;
      }
      const std::size_t end = rest.find('}', start);
      if (end == std::string_view::npos) {
        entry.refuse(R"("${" is never closed; write "$${" for those two characters)");
      }
      text += rest.substr(0, start);
      text += value_of(std::string(rest.substr(start + 2, end - start - 2)), entry);
      rest.remove_prefix(end + 1);
    }
    return text += rest;
  }

  const std::string& value_of(const std::string& name, const Entry& place) {
    const auto found = values_.find(name);
    if (found == values_.end()) {
      place.refuse(fmt::format(R"({} is not among the variables under "environment", which are {})",
                               quote(name), quote_keys(values_)));
    }
    added_bytes_ += std::ssize(found->second);
    if (added_bytes_ > limits::pipeline_file_bytes) {
      place.refuse(fmt::format("with its variables, the file is past {} MiB",
                               limits::pipeline_file_bytes >> 20));
    }
    return found->second;
  }

  std::map<std::string, std::string> values_;
  std::int64_t added_bytes_ = 0;
};

}  // namespace

Entry with_environment(Entry file) {
  const Entry* const declared = file.kind == Entry::Kind::Map ? file.find("environment") : nullptr;
  if (declared != nullptr) {
    Substitution substitution(*declared);
    for (Entry& child : file.children) {
      if (&child != declared) {
        substitution.apply(child);
      }
    }
  }
  return file;
}

}  // namespace stagewise
