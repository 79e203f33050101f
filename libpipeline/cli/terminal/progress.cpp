#include "libpipeline/cli/terminal/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <string>

namespace stagewise::cli {

Progress::Progress() : enabled_(isatty(STDERR_FILENO) == 1) {}

bool Progress::is_due() {
  constexpr double seconds_between_draws = 0.1;
  if (!enabled_ || (visible_ && seconds_since(drawn_) < seconds_between_draws)) {
    return false;
  }
  visible_ = true;
  drawn_ = Clock::now();
  return true;
}

void Progress::count(std::size_t done) {
  if (is_due()) {
    fmt::print(stderr, "\r{} done  {:.1f}/s\x1b[K", done,
               static_cast<double>(done) / seconds_since(start_));
  }
}

void Progress::update(std::size_t done, double share) {
  constexpr double width = 24;
  if (!is_due()) {
    return;
  }
  share = std::clamp(share, 1e-9, 1.0);
  const double elapsed = seconds_since(start_);
  std::string bar(static_cast<std::size_t>(share * width), '#');
  bar.resize(static_cast<std::size_t>(width), '-');
  fmt::print(stderr, "\r[{}] {:3.0f}%  {} done  {:.1f}/s  {:.0f} s left\x1b[K", bar, 100 * share,
             done, static_cast<double>(done) / elapsed, elapsed * (1 - share) / share);
}

void Progress::clear() {
  if (visible_) {
    std::fputs("\r\x1b[K", stderr);
    visible_ = false;
  }
}

}  // namespace stagewise::cli
