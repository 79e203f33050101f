#include "libpipeline/serve/base/log.hpp"

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <mutex>

#include "graph/base/overloaded.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/io/json.hpp"

namespace stagewise::serve {
namespace {

class DroppingSink : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    write_line(stderr, {line.data(), line.size() - 1});  // Without the formatter's own line end.
  }
  void flush_() override {}
};

struct Log {
  Log() { configure({}); }

  void configure(const LogOptions& options) {
    is_json = options.is_json;
    logger.set_level(level_of(options.least));
    logger.set_pattern(is_json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})"
                               : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                       spdlog::pattern_time_type::utc);
  }

  static spdlog::level::level_enum level_of(Level level) {
    return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
  }

  spdlog::logger logger{"", std::make_shared<DroppingSink>()};
  bool is_json = false;
};

Log& the_log() {
  static auto* const shared = new Log;  // Threads may write to it while statics end.
  return *shared;
}

/// The length keeps a line within what a pipe takes in one piece.
std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 400;
  const auto is_plain = [](char one) {
    return one >= ' ' && one <= '~' && one != '"' && one != '\\';
  };
  return text.size() <= longest && std::ranges::all_of(text, is_plain)
             ? fmt::format("\"{}\"", text)
             : io::to_text(abridged(text, longest));
}

}  // namespace

void configure_log(const LogOptions& options) {
  the_log().configure(options);
}

void log(Level level, std::string_view message, std::initializer_list<LogField> fields) {
  Log& shared = the_log();
  if (!shared.logger.should_log(Log::level_of(level))) {
    return;
  }
  const auto text_of = Overloaded{[](std::string_view text) { return in_quotes(text); },
                                  [](std::int64_t number) { return fmt::to_string(number); },
                                  [](double number) { return fmt::format("{:.6f}", number); }};
  std::string line = abridged(message, 800);
  if (shared.is_json) {
    line = R"("message":)" + io::to_text(line);
  }
  for (const auto& [name, value] : fields) {
    if (const std::string text = std::visit(text_of, value); text != R"("")") {
      line += shared.is_json ? fmt::format(R"(,"{}":{})", name, text)
                             : fmt::format(" {}={}", name, text);
    }
  }
  shared.logger.log(Log::level_of(level), spdlog::string_view_t(line));
}

void write_line(std::FILE* stream, std::string_view line) {
  // A pipe that has any room takes this much without waiting.
  const std::string text = std::string(line.substr(0, PIPE_BUF - 1)) + '\n';
  if (pollfd output{fileno(stream), POLLOUT}; poll(&output, 1, 0) > 0) {
    std::ignore = write(output.fd, text.data(), text.size());
  }
}

}  // namespace stagewise::serve
