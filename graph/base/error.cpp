#include "graph/base/error.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <new>
#include <set>
#include <system_error>

namespace stagewise {

Fault fault_of_errno(int number) {
  const std::set shortages{ENOMEM, EAGAIN, EMFILE, ENFILE, ENOSPC, EDQUOT, EFBIG, EROFS, EIO};
  return shortages.contains(number) ? Fault::Runtime : Fault::Request;
}

void fail_with_errno(int number, const std::string& what) {
  throw Error(what + ": " + std::generic_category().message(number), ErrorKind::Failed,
              fault_of_errno(number));
}

Fault current_fault() {
  try {
    throw;
  } catch (const Error& error) {
    return error.fault();
  } catch (const std::bad_alloc&) {
    return Fault::Runtime;
  } catch (const std::system_error& error) {
    const std::error_condition cause = error.code().default_error_condition();
    return cause.category() == std::generic_category() ? fault_of_errno(cause.value())
                                                       : Fault::Request;
  } catch (...) {
    return Fault::Request;
  }
}

void warn_once(const std::string& message) {
  static std::mutex mutex;
  static auto* const said = new std::set<std::string>;  // It may be needed while statics end.
  const std::lock_guard lock(mutex);
  if (said->insert(message).second) {
    std::fprintf(stderr, "stagewise: %s\n", message.c_str());
  }
}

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

std::string joined(const std::vector<std::string>& texts, std::string_view between) {
  return fmt::to_string(fmt::join(texts, between));
}

std::string quote(std::string_view name) {
  return '"' + printable(name) + '"';
}

}  // namespace stagewise
