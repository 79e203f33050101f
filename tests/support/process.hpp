#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>

#include "tests/support/folder.hpp"

namespace stagewise::test {

using Words = std::vector<std::string>;

struct Finished {
  int status;
  std::string output;
  std::string errors;
};

#ifdef STAGEWISE_SANITIZED
/// Then a process's memory and speed say little about the product's.
inline constexpr bool is_sanitized = true;
#else
inline constexpr bool is_sanitized = false;
#endif

/// A figure of /proc/PID/status, such as "VmHWM:".
std::int64_t status_of(pid_t process, const std::string& key);

/// Asks again and again, and throws if it is still false after a minute.
void wait_until(const std::string& what, const std::function<bool()>& condition);

/// A program, by default ours, running in a folder. Its standard input is a pipe.
class Process {
 public:
  static const std::string& stagewise();

  /// `error_path` is where standard error goes in place of being returned.
  Process(const std::filesystem::path& folder, Words words, const std::string& error_path = "",
          const std::string& program = stagewise());
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills it, unless it has been finished.
  ~Process();

  pid_t id() const { return child_; }
  bool has_ended() const;
  /// So far.
  std::string output() const { return read_file(logs_ / "output"); }
  std::string errors() const { return read_file(logs_ / "errors"); }

  void write(std::string_view bytes) const;
  /// Waits until it has printed that many lines.
  void wait_for_lines(int count) const;
  void signal(int number) const;
  /// Ends its input, unless it is to end by itself, and waits for it. Throws if it was killed.
  Finished finish(bool ends_input = true) const;

 private:
  Folder logs_;
  mutable pid_t child_ = 0;
  int input_ = -1;
};

}  // namespace stagewise::test
