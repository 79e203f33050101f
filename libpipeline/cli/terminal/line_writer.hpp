#pragma once

#include <filesystem>
#include <string>

#include "graph/base/non_copyable.hpp"

namespace stagewise::cli {

/// Writes text at once, so that another program can follow it, and leaves no half line in a file.
class LineWriter : NonCopyable {
 public:
  /// To standard output.
  LineWriter();
  LineWriter(const std::filesystem::path& file, bool appends);
  ~LineWriter();

  /// A pipe that has been closed is no error, but an `Interruption`.
  void write(std::string_view lines);

 private:
  [[noreturn]] void fail_with(int error) const;

  std::string name_;
  int descriptor_;
};

}  // namespace stagewise::cli
