#include "libpipeline/cli/results/tally.hpp"

#include <fmt/core.h>

#include <cmath>

namespace stagewise::cli {

void Tally::add(const Subject& subject, const Result& result) {
  has_frames_ = subject.frame.has_value();
  if (result.error) {
    ++(result.error->kind() == ErrorKind::Dropped ? dropped_ : failed_);
    return;
  }
  ++succeeded_;
  if (has_frames_) {
    ++ages_[std::llround(10'000 * seconds_since(subject.arrival))];
  }
}

std::string Tally::describe(double seconds) const {
  if (!has_frames_) {
    return fmt::format("{} of {} requests succeeded in {:.2f} s\n", succeeded_, all(), seconds);
  }
  std::string text = fmt::format("{} frames in {:.2f} s: {} succeeded, {} dropped, {} failed\n",
                                 all(), seconds, succeeded_, dropped_, failed_);
  if (succeeded_ > 0) {
    text += fmt::format("frame age: p50 {:.1f} ms, p99 {:.1f} ms, most {:.1f} ms\n", age_ms(0.5),
                        age_ms(0.99), age_ms(1));
  }
  return text;
}

double Tally::age_ms(double quantile) const {
  const auto rank = static_cast<std::size_t>(std::ceil(quantile * static_cast<double>(succeeded_)));
  auto age = ages_.begin();
  for (std::size_t younger = age->second; younger < rank; younger += age->second) {
    ++age;
  }
  return static_cast<double>(age->first) / 10;
}

}  // namespace stagewise::cli
