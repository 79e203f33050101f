#include <charconv>

#include "graph/base/error.hpp"
#include "libpipeline/cli/flags/command.hpp"

namespace stagewise::cli {

Shape parse_shape(std::string_view text) {
  Shape shape;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    const auto [stop, error] = std::from_chars(next, end, shape.emplace_back());
    const bool goes_on = stop != end && stop + 1 != end && (*stop == 'x' || *stop == ',');
    if (error != std::errc() || shape.back() < 0 || (stop != end && !goes_on)) {
      fail("{} is not a shape such as 1x3x224x224", quote(text));
    }
    next = goes_on ? stop + 1 : end;
  }
  return shape;
}

}  // namespace stagewise::cli
