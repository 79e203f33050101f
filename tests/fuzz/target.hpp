#pragma once

#include <cstdlib>

#include "graph/base/error.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::fuzz {

/// Each target defines it. It may throw an `Error`, unless that is `is_unclear`.
void try_input(std::string_view input);

/// An exception of the standard library's that was passed on, in place of a check with a message.
inline bool is_unclear(std::string_view message) {
  for (const char* const sign :
       {"bad optional", "_M_range", "_M_default", "_M_fill", "max_size()", "map::at",
        "basic_string", "std::get", "bad_function", "json.exception"}) {
    if (message.find(sign) != std::string::npos) {
      return true;
    }
  }
  return false;
}

inline const test::Folder& workplace() {
  static const test::Folder folder;
  return folder;
}

[[noreturn]] inline void report(std::string_view finding) {
  fmt::print(stderr, "finding: {}\n", finding);
  std::abort();
}

}  // namespace stagewise::fuzz

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers): one file includes it.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace stagewise;
  const std::string_view input(data, size);
  try {
    fuzz::try_input(input);
  } catch (const Error& error) {
    // A message may quote the input, and libFuzzer learns what is compared.
    if (fuzz::is_unclear(error.what()) && !fuzz::is_unclear(input)) {
      fuzz::report(error.what());
    }
  }
  return 0;
}
