#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include <stagewise/error.hpp>

#include "graph/base/mapped.hpp"

/// Throwing errors, and adding to their messages where they arose.
namespace stagewise {

template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(fmt::vformat(format, fmt::make_format_args(arguments...)));
}

/// Likewise for a cause that lies in this machine, and not in what was asked of it.
template <typename... Arguments>
[[noreturn]] void fail_at_runtime(fmt::format_string<Arguments...> format,
                                  Arguments&&... arguments) {
  throw Error(fmt::vformat(format, fmt::make_format_args(arguments...)), ErrorKind::Failed,
              Fault::Runtime);
}

/// `Runtime` for an `errno` which says that memory, threads, descriptors or a disk have given out.
Fault fault_of_errno(int number);
/// Throws "what: the system's words for the number", with that fault.
[[noreturn]] void fail_with_errno(int number, const std::string& what);

/// The message of the exception being handled, whatever its type.
std::string current_error_message();
Fault current_fault();

/// Prints a line on standard error, unless this process has printed it before. It is for what a
/// user should know and no call can return.
void warn_once(const std::string& message);

/// Runs `work`, and puts `context()` before the message of anything that it throws.
template <typename Context, typename Work>
decltype(auto) with_context(const Context& context, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (...) {
    throw Error(context() + current_error_message(), ErrorKind::Failed, current_fault());
  }
}

/// A name from a model or a user, with control characters escaped so that it is safe to print.
std::string printable(std::string_view name);

/// `printable(name)` in double quotes.
std::string quote(std::string_view name);

/// `with_context` for work on something that has a `label()`, such as an operation.
decltype(auto) within(const auto& subject, const auto& work) {
  return with_context([&] { return subject.label() + ": "; }, work);
}

/// Likewise for a thing that messages call `kind "name"`.
decltype(auto) within(std::string_view kind, std::string_view name, const auto& work) {
  return with_context([&] { return fmt::format("{} {}: ", kind, quote(name)); }, work);
}

/// The texts, with `between` after each but the last.
std::string joined(const std::vector<std::string>& texts, std::string_view between);

/// `"a", "b", "c"`, or `none`.
template <typename Names>
std::string quote_all(const Names& names) {
  return std::empty(names) ? "none" : joined(mapped(names, quote), ", ");
}

/// Likewise for the keys of a map.
template <typename Map>
std::string quote_keys(const Map& map) {
  return quote_all(mapped(map, &Map::value_type::first));
}

}  // namespace stagewise
