#pragma once

#include <string>
#include <vector>

namespace stagewise::generate {

/// Passes text on up to the first stop string, and holds back an end that may begin one.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  /// What can now be passed on. With `is_last`, nothing is held back.
  std::string push(std::string_view text, bool is_last);
  bool has_stopped() const { return has_stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool has_stopped_ = false;
};

}  // namespace stagewise::generate
