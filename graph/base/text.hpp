#pragma once

#include <map>
#include <string>
#include <string_view>

/// A model's names may be any bytes, and may repeat. These fit them for files with stricter rules.
namespace stagewise {

/// Valid UTF-8 without control characters, whatever bytes the name has. Those are written as \xNN.
std::string legible(std::string_view name);
/// Likewise, and with the middle left out of one of more than `most` characters.
std::string abridged(std::string_view name, std::size_t most);

/// Without the spaces, tabs and line ends around it.
std::string_view trimmed(std::string_view text);

/// Only ASCII's letters change.
std::string lower_case(std::string_view text);

class UniqueNames {
 public:
  /// `wanted`, with a number after it if it has been given out before.
  std::string take(const std::string& wanted);

 private:
  /// With how often each has been asked for.
  std::map<std::string, std::size_t> taken_;
};

}  // namespace stagewise
