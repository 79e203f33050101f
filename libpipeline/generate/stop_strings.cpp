#include "libpipeline/generate/stop_strings.hpp"

#include <algorithm>

namespace stagewise::generate {

std::string StopStrings::push(std::string_view text, bool is_last) {
  held_ += text;
  std::size_t end = std::string::npos;
  for (const std::string& stop : stops_) {
    end = std::min(end, held_.find(stop));
  }
  has_stopped_ = end != std::string::npos;
  if (!has_stopped_) {
    const auto may_begin = [&](const std::string& stop) {
      return stop.starts_with(std::string_view(held_).substr(end));
    };
    for (end = 0; end < held_.size() && (is_last || std::ranges::none_of(stops_, may_begin));) {
      ++end;
    }
  }
  std::string passed = held_.substr(0, end);
  held_.erase(0, end);
  return passed;
}

}  // namespace stagewise::generate
