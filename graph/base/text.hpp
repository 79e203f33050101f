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

/// Between UTF-8 and Unicode's code points. Each throws for what is not valid.
std::u32string code_points_of(std::string_view text);
std::string utf8_of(std::u32string_view code_points);

/// UTF-8 with the letters of every script in upper or in lower case.
std::string in_case(std::string_view text, bool is_upper);

class UniqueNames {
 public:
  /// `wanted`, with a number after it if it has been given out before.
  std::string take(const std::string& wanted);

 private:
  /// With how often each has been asked for.
  std::map<std::string, std::size_t> taken_;
};

}  // namespace stagewise
