// MatMul and Gemm.

#include "libpipeline/backends/cuda/kernels/product.hpp"
#include "libpipeline/backends/fusion/dense.hpp"

namespace stagewise::cuda {
namespace {

/// A vector is one row on the left, and one column on the right.
Array factor(Scheduler& scheduler, const Operation& operation, std::size_t side) {
  Array array = scheduler.at(operation.inputs[side]);
  if (array.shape.size() == 1) {
    array.shape.insert(side == 0 ? array.shape.begin() : array.shape.end(), 1);
    array.strides.insert(side == 0 ? array.strides.begin() : array.strides.end(), 1);
  }
  return operation.is("Gemm") && operation.attributes.flag(side == 0 ? "transA" : "transB")
             ? transposed(array)
             : array;
}

Array multiply(Scheduler& scheduler, const Product& product, const Shape& shape) {
  Array result = schedule_product(scheduler, product);
  result.shape = shape;
  result.strides = row_major_strides(shape);
  return result;
}

Match match_layer(const GraphView& view, OperationIndex head, const DenseLayer& layer) {
  const auto build = [layer, head, call = view.call(head)](Arithmetic arithmetic) -> Kernel {
    const Epilogue& epilogue = layer.epilogue;
    const Tensor by_columns =
        layer.is_transposed ? call.value(1) : evaluate_operator("Transpose", {call.value(1)});
    return [head, epilogue, bias = upload(epilogue.affine.shift, arithmetic.type),
            weights = Uploaded(scaled_weights(by_columns, epilogue.affine.scale, arithmetic.type))](
               Scheduler& scheduler) {
      const Array left = factor(scheduler, scheduler.operation(head), 0);
      schedule_with_epilogue(scheduler, epilogue, Layout::RowMajor, [&](const Fused& fused) {
        return multiply(
            scheduler,
            {left, transposed(scheduler.constant(weights)), 1, scheduler.constant(bias), fused},
            scheduler.shape(epilogue.scaled));
      });
    };
  };
  return {layer.epilogue.operations, build, view.operation(head).inputs[1]};
}

void schedule_any(Scheduler& scheduler, OperationIndex head) {
  const Operation& operation = scheduler.operation(head);
  const Attributes& attributes = operation.attributes;
  const Array result = multiply(scheduler,
                                {factor(scheduler, operation, 0), factor(scheduler, operation, 1),
                                 attributes.number("alpha", 1)},
                                scheduler.shape(operation.outputs[0]));
  if (const float beta = attributes.number("beta", 1); operation.input(2) && beta != 0) {
    const Array scale = scheduler.constant(Uploaded(Tensor::of<float>({}, {beta})));
    scheduler.map(MapKind::MulAdd, {scheduler.at(operation.input(2)), scale, result}, result);
  }
  scheduler.define(operation.outputs[0], result);
}

}  // namespace

std::optional<Match> match_cublas(const GraphView& view, OperationIndex head) {
  if (!is_float_product(view, head)) {
    return std::nullopt;
  }
  if (const std::optional<DenseLayer> layer =
          find_dense_layer(view, head, view.graph().constant(view.operation(head).inputs[1]))) {
    return match_layer(view, head, *layer);
  }
  return Match::ready({head}, [head](Scheduler& scheduler) { schedule_any(scheduler, head); });
}

}  // namespace stagewise::cuda
