#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// Single values as people write them. Each throws for text that is anything else.
namespace stagewise::io {

std::int64_t parse_integer(std::string_view text);
/// It must be finite.
double parse_number(std::string_view text);
/// true or false, yes or no, on or off; in any case.
bool parse_flag(std::string_view text);
/// A whole number, perhaps followed by KiB, MiB or GiB.
std::int64_t parse_bytes(std::string_view text);
/// The place of `text` among `choices`, in any case.
std::size_t parse_choice(std::string_view text, const std::vector<std::string>& choices);

}  // namespace stagewise::io
