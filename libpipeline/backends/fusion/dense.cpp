#include "libpipeline/backends/fusion/dense.hpp"

namespace stagewise {

namespace {

/// Gemm's alpha, and its addend if that is one constant for each column.
std::optional<ChannelAffine> own_affine(const GraphView& view, const Operation& operation,
                                        std::int64_t columns) {
  std::optional<Reals> shift = Reals(columns);
  const float beta = operation.attributes.number("beta", 1);
  if (operation.input(2) && beta != 0) {
    shift = per_channel(view, operation.input(2), {columns, 1}, 2);
  }
  if (!shift) {
    return std::nullopt;
  }
  for (double& number : *shift) {
    number *= beta;
  }
  return ChannelAffine{Reals(columns, operation.attributes.number("alpha", 1)), *shift};
}

}  // namespace

bool is_float_product(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  const std::int64_t rank = operation.is("Gemm") ? view.rank(operation.inputs[0]) : 0;
  const bool is_gemm_of_matrices = rank == 2 || (rank == free_size && operation.opset < 29);
  return view.is_float(head) && (operation.is("MatMul") || is_gemm_of_matrices);
}

std::optional<DenseLayer> find_dense_layer(const GraphView& view, OperationIndex head,
                                           const Tensor* weights) {
  const Operation& operation = view.operation(head);
  if (weights == nullptr || weights->shape().size() != 2) {
    return std::nullopt;
  }
  const bool transposed = operation.is("Gemm") && operation.attributes.flag("transB");
  const std::int64_t columns = weights->shape()[transposed ? 0 : 1];
  const std::optional<ChannelAffine> affine = own_affine(view, operation, columns);
  if (!affine) {
    return std::nullopt;
  }
  return DenseLayer{weights->shape()[transposed ? 1 : 0], columns, transposed,
                    match_epilogue(view, head, {columns, 1}, *affine, true)};
}

}  // namespace stagewise
