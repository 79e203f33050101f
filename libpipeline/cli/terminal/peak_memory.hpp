#pragma once

#include <fstream>
#include <string>

namespace stagewise::cli {

/// This process's. It is not from getrusage, whose figure starts at that of the parent process.
inline double peak_rss_mb() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") {
      status >> kibibytes;
    }
  }
  return kibibytes / 1024;
}

}  // namespace stagewise::cli
