#pragma once

#include <stagewise/tensor.hpp>

/// Comparing tensors within a tolerance, for `verify` and the tests.
namespace stagewise {

/// How far a float may be from the expected one: `relative * |expected| + scaled * max|expected| +
/// absolute`. NaN, infinities and integers must be equal.
struct Tolerance {
  double relative = 1e-3;
  double scaled = 1e-4;
  double absolute = 1e-6;
};

/// How the tensors differ; empty if `actual` is right.
std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance = {});
std::string difference(const Tensors& actual, const Tensors& expected, Tolerance tolerance = {});

}  // namespace stagewise
