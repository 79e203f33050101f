#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <future>
#include <optional>
#include <string>

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/core/comparison.hpp"

namespace stagewise::test {

inline bool is_ready(const std::future<Tensors>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

/// The message of the `Error` that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

/// The kind of the `Error` that `action` throws, if it does.
std::optional<ErrorKind> kind_of_error(const std::function<void()>& action);

}  // namespace stagewise::test

#define CHECK_RIGHT(...) CHECK_EQ(::stagewise::difference(__VA_ARGS__), "")

#define CHECK_CONTAINS(text, part) \
  CHECK_EQ(doctest::String(std::string(text).c_str()), doctest::Contains(std::string(part).c_str()))

/// The statement must throw an `Error` whose message contains `part`.
#define CHECK_REFUSED(statement, part) \
  CHECK_CONTAINS(::stagewise::test::error_of([&] { statement; }), part)
