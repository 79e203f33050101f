#include "libpipeline/io/scalars.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"

namespace stagewise::io {
namespace {

template <typename Number>
bool read_whole(std::string_view text, Number& value) {
  text = trimmed(text);
  text.remove_prefix(text.starts_with('+') && !text.starts_with("+-") ? 1 : 0);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

std::int64_t parse_integer(std::string_view text) {
  std::int64_t value = 0;
  if (!read_whole(text, value)) {
    fail("{} is not a whole number", quote(text));
  }
  return value;
}

double parse_number(std::string_view text) {
  double value = 0;
  if (!read_whole(text, value) || !std::isfinite(value)) {
    fail("{} is not a number such as 0.25", quote(text));
  }
  return value;
}

bool parse_flag(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  const bool is_true = word == "true" || word == "yes" || word == "on";
  if (!is_true && word != "false" && word != "no" && word != "off") {
    fail("{} is not true or false", quote(text));
  }
  return is_true;
}

std::int64_t parse_bytes(std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789 "), text.size());
  const std::string unit = lower_case(trimmed(text.substr(digits)));
  const int shift = unit == "kib" ? 10 : unit == "mib" ? 20 : unit == "gib" ? 30 : 0;
  std::int64_t count = 0;
  if (!read_whole(text.substr(0, digits), count) || (shift == 0 && !unit.empty()) ||
      count > std::numeric_limits<std::int64_t>::max() >> shift) {
    fail("{} is not a size such as 4096, 64 MiB or 2 GiB", quote(text));
  }
  return count << shift;
}

std::size_t parse_choice(std::string_view text, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, lower_case(trimmed(text)));
  if (found == choices.end()) {
    fail("{} is not one of {}", quote(text), quote_all(choices));
  }
  return found - choices.begin();
}

}  // namespace stagewise::io
