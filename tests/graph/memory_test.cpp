#include "graph/tensor/memory.hpp"

#include <sys/mman.h>

#include "tests/support/checks.hpp"

namespace stagewise::test {
namespace {

#ifndef STAGEWISE_SANITIZED
TEST_CASE("a freed block is kept while its size is asked for, and then given back") {
  constexpr std::size_t kibibyte = 1024;
  const auto churn = [](std::size_t bytes) {
    for (int turn = 0; turn < 2000; ++turn) {
      allocate_bytes(bytes);
    }
  };
  release_spare_memory();
  std::byte* const first = allocate_bytes(128 * kibibyte).get();
  const auto is_mapped = [&] { return msync(first, 1, MS_ASYNC) == 0; };
  churn(128 * kibibyte);
  CHECK(is_mapped());
  churn(256 * kibibyte);
  CHECK_FALSE(is_mapped());
}
#endif

}  // namespace
}  // namespace stagewise::test
