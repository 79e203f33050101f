#pragma once

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>

/// The log of a server or a worker, on standard error. Any thread may write to it, and none ever
/// waits for its reader.
namespace stagewise::serve {

enum class Level : std::uint8_t { Debug, Info, Warning, Error };

struct LogOptions {
  Level least = Level::Info;
  bool is_json = false;
};

/// Call it before any thread writes to the log.
void configure_log(const LogOptions& options);

struct LogField {
  std::string_view name;
  /// The field is left out if its text is empty.
  std::variant<std::string_view, std::int64_t, double> value;
};

/// Always one line, whatever the texts hold.
void log(Level level, std::string_view message, std::initializer_list<LogField> fields = {});

/// Drops the line if the stream is full. Nobody may be reading, which is no reason to stop serving.
void write_line(std::FILE* stream, std::string_view line);

}  // namespace stagewise::serve
