#include "libpipeline/io/text_file.hpp"

#include <iconv.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"

namespace stagewise::io {
namespace {

/// Nothing if the text is not valid in that encoding.
std::optional<std::string> to_utf8(std::string text, const char* encoding) {
  iconv_t handle = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(handle) == -1) {
    return std::nullopt;
  }
  const std::unique_ptr<void, decltype(&iconv_close)> at_exit(handle, iconv_close);
  std::string result(3 * text.size(), '\0');
  char* source = text.data();
  char* target = result.data();
  std::size_t unread = text.size();
  std::size_t room = result.size();
  if (iconv(handle, &source, &unread, &target, &room) == static_cast<std::size_t>(-1)) {
    return std::nullopt;
  }
  result.resize(result.size() - room);
  return result;
}

}  // namespace

std::string decode_text(Bytes bytes, const std::string& file) {
  const std::string raw(as_text(bytes));
  const bool is_utf16 = raw.starts_with("\xff\xfe") || raw.starts_with("\xfe\xff");
  std::optional<std::string> text = to_utf8(raw, is_utf16 ? "UTF-16" : "UTF-8");
  const bool is_guess = !text && !is_utf16;
  if (is_guess) {
    text = to_utf8(raw, "WINDOWS-1252");
  }
  if (!text || text->find('\0') != std::string::npos) {
    fail("it is not text in a known encoding; save it as UTF-8");
  }
  if (is_guess) {
    warn_once(
        printable(file) +
        " is not UTF-8, and is read as Windows-1252; if its text looks wrong, save it as UTF-8");
  }
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text->substr(text->starts_with(mark) ? mark.size() : 0);
}

std::string read_text(const std::filesystem::path& file) {
  return decode_text(MappedFile(file).bytes(), file.string());
}

std::vector<std::string> filled_lines(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  std::vector<std::string> lines;
  for (std::size_t start = text.find_first_not_of(blanks); start != std::string_view::npos;) {
    const std::size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string_view line = text.substr(start, end - start);
    lines.emplace_back(line.substr(0, line.find_last_not_of(blanks) + 1));
    start = text.find_first_not_of(blanks, end);
  }
  return lines;
}

}  // namespace stagewise::io
