// Det, by elimination with partial pivoting.

#include <algorithm>

#include "graph/ops/operator.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

Shapes determinant_shape(const Call& call) {
  call.require_rank(0, 2);
  const Shape& shape = call.shape(0);
  if (!merge_sizes(shape.back(), shape[shape.size() - 2])) {
    fail("matrices of shape {} are not square", to_string(shape));
  }
  return {Shape(shape.begin(), shape.end() - 2)};
}

double eliminate(double* matrix, std::int64_t size) {
  const auto row_at = [=](std::int64_t row) { return matrix + row * size; };
  double product = 1;
  for (std::int64_t column = 0; column < size && product != 0; ++column) {
    std::int64_t pivot = column;
    for (std::int64_t row = column; row < size; ++row) {
      pivot = std::abs(row_at(row)[column]) > std::abs(row_at(pivot)[column]) ? row : pivot;
    }
    if (pivot != column) {
      std::swap_ranges(row_at(pivot), row_at(pivot + 1), row_at(column));
      product = -product;
    }
    product *= row_at(column)[column];
    for (std::int64_t row = column + 1; row < size; ++row) {
      const double factor = row_at(row)[column] / row_at(column)[column];
      std::transform(row_at(row), row_at(row + 1), row_at(column), row_at(row),
                     [=](double own, double above) { return own - factor * above; });
    }
  }
  return product;
}

void evaluate_determinant(const Call& call, Outputs outputs) {
  Reals matrices = reals_of(call.value(0));
  const std::int64_t size = call.shape(0).back();
  Reals result(outputs[0].size());
  for (std::int64_t matrix = 0; matrix < std::ssize(result); ++matrix) {
    result[matrix] = eliminate(matrices.data() + matrix * size * size, size);
  }
  store(std::move(result), outputs[0]);
}

}  // namespace

Operators determinant_operators() {
  return {{.type = "Det",
           .types = floating_type,
           .shapes = determinant_shape,
           .evaluate = evaluate_determinant}};
}

}  // namespace stagewise
