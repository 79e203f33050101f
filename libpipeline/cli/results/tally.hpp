#pragma once

#include <map>

#include "libpipeline/cli/inputs/feed.hpp"

namespace stagewise::cli {

/// How the requests of a run ended, and how old its frames were when their results came.
class Tally {
 public:
  void add(const Subject& subject, const Result& result);

  std::size_t all() const { return succeeded_ + failed_ + dropped_; }
  std::size_t failed() const { return failed_; }

  /// Lines for standard error.
  std::string describe(double seconds) const;

 private:
  double age_ms(double quantile) const;

  std::size_t succeeded_ = 0;
  std::size_t failed_ = 0;
  std::size_t dropped_ = 0;
  bool has_frames_ = false;
  /// How many frames had each age, in tenths of a millisecond. So it stays small in an endless run.
  std::map<std::int64_t, std::size_t> ages_;
};

}  // namespace stagewise::cli
