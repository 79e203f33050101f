// MatMul and Gemm.

#include <algorithm>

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

std::optional<DenseLayer> dense_layer_at(const GraphView& view, OperationIndex head) {
  return is_float_product(view, head)
             ? find_dense_layer(view, head, view.graph().constant(view.operation(head).inputs[1]))
             : std::nullopt;
}

/// As [columns, depth], and scaled.
Tensor weights_of(const Graph& graph, const DenseLayer& layer, ElementType type) {
  const Tensor& given = *graph.constant(graph.operations[layer.epilogue.operations[0]].inputs[1]);
  return scaled_weights(layer.is_transposed ? given : evaluate_operator("Transpose", {given}),
                        layer.epilogue.affine.scale, type);
}

Match match_layer(const GraphView& view, OperationIndex head, const DenseLayer& layer) {
  const auto build = [layer, head, &graph = view.graph()](Arithmetic arithmetic) -> Kernel {
    const Epilogue& epilogue = layer.epilogue;
    return [head, epilogue, bias = upload(epilogue.affine.shift, arithmetic.type),
            weights = Uploaded(weights_of(graph, layer, arithmetic.type))](Scheduler& scheduler) {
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

/// The layers that multiply `input` by weights and add a bias, and do no more. Their columns come
/// in eights, so that all stay aligned for tensor cores when they stand side by side.
std::vector<DenseLayer> plain_layers_of(const GraphView& view, OperandIndex input) {
  std::vector<DenseLayer> layers;
  for (const OperationIndex reader : view.consumers(input)) {
    const Operation& operation = view.operation(reader);
    const std::optional<DenseLayer> layer = dense_layer_at(view, reader);
    if (layer && operation.inputs[1] != input && operation.inputs[0] == input &&
        !operation.attributes.flag("transA") && !layer->epilogue.residual &&
        layer->epilogue.activation == Activation() && layer->columns > 0 &&
        layer->columns % 8 == 0 && (layers.empty() || layer->depth == layers[0].depth)) {
      layers.push_back(*layer);
    }
  }
  return layers;
}

void schedule_side_by_side(Scheduler& scheduler, const std::vector<DenseLayer>& layers,
                           const Uploaded& weights, const Uploaded& bias) {
  const Array left = factor(scheduler, scheduler.operation(layers[0].epilogue.operations[0]), 0);
  const Array all = schedule_product(
      scheduler, {left, transposed(scheduler.constant(weights)), 1, scheduler.constant(bias)});
  std::int64_t first_column = 0;
  for (const DenseLayer& layer : layers) {
    const Shape& shape = scheduler.shape(layer.epilogue.output);
    Shape whole = shape;
    whole.back() = all.shape.back();
    scheduler.define(layer.epilogue.output,
                     {all.slot, all.type, shape, row_major_strides(whole), first_column});
    first_column += layer.columns;
  }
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

/// Layers with one input, as attention's queries, keys and values are, become one product.
std::optional<Match> match_siblings(const GraphView& view, OperationIndex head) {
  if (!is_float_product(view, head)) {
    return std::nullopt;
  }
  std::vector<DenseLayer> layers = plain_layers_of(view, view.operation(head).inputs[0]);
  if (layers.size() < 2 || layers[0].epilogue.operations[0] != head) {
    return std::nullopt;
  }
  // The kernel must run as soon as any of them is needed.
  std::ranges::sort(layers, std::greater<>(),
                    [](const DenseLayer& layer) { return layer.epilogue.operations.back(); });
  Match match;
  Reals shifts;
  for (const DenseLayer& layer : layers) {
    std::ranges::copy(layer.epilogue.operations, std::back_inserter(match.operations));
    std::ranges::copy(layer.epilogue.affine.shift, std::back_inserter(shifts));
    match.also_packed.push_back(view.operation(layer.epilogue.operations[0]).inputs[1]);
  }
  match.build = [layers, shifts, &graph = view.graph()](Arithmetic arithmetic) -> Kernel {
    const auto parts = mapped(
        layers, [&](const DenseLayer& layer) { return weights_of(graph, layer, arithmetic.type); });
    return [layers, bias = upload(shifts, arithmetic.type),
            weights = Uploaded(evaluate_operator("Concat", parts, {{"axis", std::int64_t{0}}}))](
               Scheduler& scheduler) { schedule_side_by_side(scheduler, layers, weights, bias); };
  };
  return match;
}

std::optional<Match> match_cublas(const GraphView& view, OperationIndex head) {
  if (!is_float_product(view, head)) {
    return std::nullopt;
  }
  if (const std::optional<DenseLayer> layer = dense_layer_at(view, head)) {
    return match_layer(view, head, *layer);
  }
  return Match::ready({head}, [head](Scheduler& scheduler) { schedule_any(scheduler, head); });
}

}  // namespace stagewise::cuda
