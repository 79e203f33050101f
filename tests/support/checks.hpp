#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <future>
#include <string>

#include "graph/error.hpp"
#include "graph/tensor.hpp"

namespace stagewise::test {

/// How far a float may be from the expected one: `relative * |expected| + scaled * max|expected| +
/// absolute`. NaN, infinities and integers must be equal.
struct Tolerance {
  double relative = 1e-3;
  double scaled = 1e-4;
  double absolute = 1e-6;
};

/// How the tensors differ; empty if `actual` is right.
std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance = {});
std::string difference(const Tensors& actual, const Tensors& expected);

inline bool is_ready(const std::future<Tensors>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

/// The message of the `Error` that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

}  // namespace stagewise::test

#define CHECK_RIGHT(...) CHECK_EQ(::stagewise::test::difference(__VA_ARGS__), "")

#define CHECK_CONTAINS(text, part) \
  CHECK_EQ(doctest::String(std::string(text).c_str()), doctest::Contains(std::string(part).c_str()))

/// The statement must throw an `Error` whose message contains `part`.
#define CHECK_REFUSED(statement, part) \
  CHECK_CONTAINS(::stagewise::test::error_of([&] { statement; }), part)
