#include "graph/error.hpp"

#include <new>

namespace stagewise {

std::string current_error_message() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

std::string printable(std::string_view name) {
  std::string text;
  for (const char character : name) {
    const auto code = static_cast<unsigned char>(character);
    if (code < 0x20 || code == 0x7f) {
      text += fmt::format("\\x{:02x}", code);
    } else {
      text += character;
    }
  }
  return text;
}

std::string quote(std::string_view name) {
  return '"' + printable(name) + '"';
}

}  // namespace stagewise
