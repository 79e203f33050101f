#include "libpipeline/io/text_file.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

using namespace std::string_literals;

std::string lines_of(const std::string& file) {
  return quote_all(io::filled_lines(io::decode_text(bytes_of(file), "labels.txt")));
}

TEST_CASE("lines are the same however the file was saved") {
  for (const std::string& file :
       {"a b\né\n"s, "a b\r\né"s, "a b\ré\r"s, "\xef\xbb\xbf a b\t\n\n \né\n\n"s, "a b\n\xe9"s,
        "\xff\xfe"
        "a\0 \0b\0\n\0\xe9\0"s,
        "\xfe\xff\0a\0 \0b\0\n\0\xe9"s}) {
    CHECK_EQ(lines_of(file), R"("a b", "é")");
  }
  CHECK_REFUSED(lines_of("a\0b\0"s), "save it as UTF-8");
}

}  // namespace
}  // namespace stagewise::test
