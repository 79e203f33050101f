// Matrix products.

#include "graph/ops/matmul.hpp"

#include "graph/base/limits.hpp"
#include "graph/ops/numbers.hpp"
#include "graph/ops/reals.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

/// A factor with at least two axes, of which the last two are the matrix.
struct Matrices {
  Matrices(Shape sizes, std::size_t vector_axis, bool transposed) : shape(std::move(sizes)) {
    const bool is_vector = shape.size() == 1;
    if (is_vector) {
      shape.insert(shape.end() - static_cast<std::ptrdiff_t>(vector_axis), 1);
    }
    strides = row_major_strides(shape);
    if (transposed && !is_vector) {
      std::swap(shape[batch_rank()], shape.back());
      std::swap(strides[batch_rank()], strides.back());
    }
  }

  std::size_t batch_rank() const { return shape.size() - 2; }
  Sizes batch() const { return Sizes(shape).first(batch_rank()); }
  ProductShape::Factor factor(std::size_t rank) const {
    return {broadcast_strides(batch(), strides, rank), strides[batch_rank()], strides.back()};
  }

  Shape shape;
  Strides strides;
};

Shapes matmul_shape(const Call& call) {
  const ProductShape product = product_shape(call);
  Shape shape = product.batch;
  if (call.rank(0) > 1) {
    shape.push_back(product.rows);
  }
  if (call.rank(1) > 1) {
    shape.push_back(product.columns);
  }
  return {shape};
}

Shapes gemm_shape(const Call& call) {
  Shapes shapes = matmul_shape(call);
  // Before opset 29 the standard has only matrices, and ONNX Runtime takes a vector for one row.
  if (call.rank(0) == 1 && call.opset() < 29) {
    shapes[0].insert(shapes[0].begin(), 1);
  }
  if (call.has(2) && !broadcasts_to(call.shape(2), shapes[0])) {
    fail("the addend's shape {} does not broadcast to {}", to_string(call.shape(2)),
         to_string(shapes[0]));
  }
  return shapes;
}

template <typename Number>
std::vector<Number> multiply(const Call& call) {
  const ProductShape product = product_shape(call);
  const std::vector<Number> left = to_vector<Number>(call.value(0));
  const std::vector<Number> right = to_vector<Number>(call.value(1));
  std::vector<Number> result(element_count(product.batch) * product.rows * product.columns);

  Number* sums = result.data();
  const StridedWalk<2> batches(product.batch, {product.left.batch, product.right.batch});
  batches.for_elements([&](const auto& starts) {
    for (std::int64_t row = 0; row < product.rows; ++row, sums += product.columns) {
      for (std::int64_t k = 0; k < product.depth; ++k) {
        const Number factor = left[starts[0] + row * product.left.row + k * product.left.column];
        const Number* const line = right.data() + starts[1] + k * product.right.row;
        for (std::int64_t column = 0; column < product.columns; ++column) {
          sums[column] = Plus()(sums[column], Times()(factor, line[column * product.right.column]));
        }
      }
    }
  });
  return result;
}

void evaluate_matmul(const Call& call, Outputs outputs) {
  if (kind_of(call.type(0)) == NumberKind::Floating) {
    store(multiply<double>(call), outputs[0]);
  } else {
    convert_elements(Tensor::of(outputs[0].shape(), multiply<std::int64_t>(call)), outputs[0]);
  }
}

void evaluate_gemm(const Call& call, Outputs outputs) {
  const double alpha = call.attributes().number("alpha", 1);
  const double beta = call.attributes().number("beta", 1);
  const Tensor addend = call.has(2) && beta != 0 ? call.value(2) : Tensor(call.type(0), {});
  const Reals addends = reals_of(addend);
  Reals result = multiply<double>(call);
  auto next = result.begin();
  StridedWalk<1>(outputs[0].shape(), {broadcast_strides(addend, outputs[0].shape().size())})
      .for_elements([&](auto offsets) {
        *next = alpha * *next + beta * addends[offsets[0]];
        ++next;
      });
  store(std::move(result), outputs[0]);
}

std::int64_t product_multiplies(const Call& call) {
  return product_shape(call).depth;
}

}  // namespace

ProductShape product_shape(const Call& call) {
  const bool is_gemm = call.operation().is("Gemm");
  for (const std::size_t input : {0, 1}) {
    const bool is_row = call.rank(0) == 1 && !call.attributes().flag("transA");
    const bool must_be_matrix = is_gemm && (input == 1 || (call.opset() < 29 && !is_row));
    call.require_rank(input, must_be_matrix ? 2 : 1, must_be_matrix ? 2 : limits::tensor_rank);
  }
  const Matrices left(call.shape(0), 1, is_gemm && call.attributes().flag("transA"));
  const Matrices right(call.shape(1), 0, is_gemm && call.attributes().flag("transB"));
  const auto depth = merge_sizes(left.shape.back(), right.shape[right.batch_rank()]);
  if (!depth) {
    fail("cannot multiply shapes {} and {}", to_string(left.shape), to_string(right.shape));
  }
  const Shape batch = broadcast(left.batch(), right.batch());
  return {.batch = batch,
          .rows = left.shape[left.batch_rank()],
          .depth = *depth,
          .columns = right.shape.back(),
          .left = left.factor(batch.size()),
          .right = right.factor(batch.size())};
}

bool is_plain_product(const Operation& operation) {
  const Attributes& attributes = operation.attributes;
  return operation.is("MatMul") ||
         (operation.is("Gemm") && !attributes.flag("transA") &&
          attributes.number("alpha", 1) == 1 && attributes.number("beta", 1) == 1);
}

Operators matmul_operators() {
  return {
      {.type = "MatMul",
       .inputs = {2},
       .shapes = matmul_shape,
       .evaluate = evaluate_matmul,
       .multiplies = product_multiplies},
      {.type = "Gemm",
       .inputs = {2, 3},
       .types = floating_type,
       .shapes = gemm_shape,
       .evaluate = evaluate_gemm,
       .multiplies = product_multiplies},
  };
}

}  // namespace stagewise
