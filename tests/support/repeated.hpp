#pragma once

#include <string>
#include <string_view>

namespace stagewise::test {

inline std::string repeated(std::string_view text, std::size_t count) {
  std::string result;
  for (std::size_t done = 0; done < count; ++done) {
    result += text;
  }
  return result;
}

}  // namespace stagewise::test
