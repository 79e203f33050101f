// MatMul and Gemm. A constant right factor is packed once, and any other in each run.

#include "libpipeline/backends/cpu/kernels/matmul.hpp"

#include "graph/ops/matmul.hpp"

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/pointwise.hpp"
#include "libpipeline/backends/cpu/schedule/dense_weights.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/steps/window_product.hpp"

namespace stagewise::cpu {
namespace {

/// The left factor, with each of its rows contiguous.
Slot left_factor(Scheduler& scheduler, OperationIndex head, ProductShape& shape) {
  const Slot slot = scheduler.read(scheduler.operation(head).inputs[0], Layout::RowMajor);
  if (shape.left.column == 1) {
    return slot;
  }
  const View transposed{scheduler.scratch(shape.rows * shape.depth), {shape.depth, 1}};
  scheduler.add(copy_step(Shape{shape.rows, shape.depth}, ElementType::Float32, transposed,
                          {slot, {shape.left.row, shape.left.column}}));
  shape.left.row = shape.depth;
  return transposed.slot;
}

/// All of a batch is one product.
void schedule_packed(Scheduler& scheduler, const Epilogue& epilogue, const DenseWeights& weights) {
  const Panels& panels = weights.panels();
  ProductShape shape = product_shape(scheduler.call(epilogue.operations.front()));
  const std::int64_t rows = element_count(shape.batch) * shape.rows;
  const Slot floats = left_factor(scheduler, epilogue.operations.front(), shape);
  const Slot left = left_for(scheduler, panels.routines, floats, {1, rows, shape.depth});
  if (panels.routines.weights_per_word > 1) {
    scheduler.note("matmul_bf16");
  }
  schedule_with_epilogue(scheduler, epilogue, Layout::RowMajor, [&](EpilogueTarget target) {
    Product product = product_of_rows(panels, rows);
    product.activation = target.activation;
    scheduler.add([=](const Frame& frame) {
      product.run(weights.operands(0, frame.floats(left), frame.floats(target.residual),
                                   frame.floats(target.output)),
                  frame.context);
    });
  });
}

void schedule_unpacked(Scheduler& scheduler, OperationIndex head) {
  const Operation& operation = scheduler.operation(head);
  ProductShape shape = product_shape(scheduler.call(head));
  const Slot left = left_factor(scheduler, head, shape);
  const Slot right = scheduler.read(operation.inputs[1], Layout::RowMajor);
  schedule_products(scheduler, shape, {left, right},
                    scheduler.write(operation.outputs[0], Layout::RowMajor));
}

std::optional<Match> match_packed(const GraphView& view, OperationIndex head) {
  const OperandIndex right = view.operation(head).inputs[1];
  const Tensor* const weights = view.graph().constant(right);
  const std::optional<DenseLayer> layer = find_dense_layer(view, head, weights);
  if (!layer) {
    return std::nullopt;
  }
  return Match{layer->epilogue.operations,
               [=](Packing& packing) { return dense_kernel(*layer, *weights, packing); }, right};
}

/// The rest of a Gemm, in place on the bare product.
void schedule_gemm_addend(Scheduler& scheduler, OperationIndex head) {
  const Operation& gemm = scheduler.operation(head);
  const Shape& shape = scheduler.shape(gemm.outputs[0]);
  const float alpha = gemm.attributes.number("alpha", 1);
  const float beta = gemm.attributes.number("beta", 1);
  View addend{scheduler.constant(Tensor(ElementType::Float32, {})), {0, 0}};
  if (gemm.input(2) && beta != 0) {
    addend = scheduler.view(gemm.input(2));
    addend.strides = broadcast_strides(scheduler.shape(gemm.input(2)), addend.strides, 2);
  }
  const Slot output = scheduler.read(gemm.outputs[0], Layout::RowMajor);
  scheduler.add([=, walk = StridedWalk<1>(shape, {addend.strides})](const Frame& frame) {
    float* next = frame.floats(output);
    walk.for_elements([&](auto offsets) {
      *next = alpha * *next + beta * frame.floats(addend.slot)[offsets[0]];
      ++next;
    });
  });
}

}  // namespace

void schedule_products(Scheduler& scheduler, const ProductShape& shape, std::array<Slot, 2> factors,
                       Slot output) {
  const Slot left = factors[0];
  const Slot right = factors[1];
  const Panels panels{shape.depth, shape.columns};
  const std::int64_t matrix_floats = std::max<std::int64_t>(shape.depth * shape.columns, 1);
  const Integers rights = offsets_of(shape.batch, shape.right.batch);
  const std::int64_t matrices = rights.empty() ? 0 : rights.back() / matrix_floats + 1;
  const Slot packed = scheduler.scratch(matrices * panels.floats());
  scheduler.add([=, factor = shape.right](const Frame& frame) {
    parallel_for(frame.context, matrices, matrix_floats, [&](auto first, auto last) {
      for (std::int64_t matrix = first; matrix < last; ++matrix) {
        panels.pack(frame.floats(right) + matrix * matrix_floats, factor.row, factor.column,
                    nullptr, frame.floats(packed) + matrix * panels.floats());
      }
    });
  });

  const Slot no_bias = scheduler.constant(Tensor(ElementType::Float32, {panels.padded_columns()}));
  const Product product = product_of_rows(panels, shape.rows);
  scheduler.add([=, lefts = offsets_of(shape.batch, shape.left.batch),
                 output_floats = shape.rows * shape.columns](const Frame& frame) {
    const auto operands = [&](std::int64_t item) {
      return Product::Operands{
          frame.floats(left) + lefts[item],
          frame.floats(packed) + rights[item] / matrix_floats * panels.floats(),
          frame.floats(no_bias), nullptr, frame.floats(output) + item * output_floats};
    };
    product.run_batch(std::ssize(lefts), operands, frame.context);
  });
}

Kernel dense_kernel(const DenseLayer& layer, const Tensor& weights, Packing& packing) {
  const Panels panels{layer.depth, layer.columns,
                      tile_routines_for(packing.tuning().precision, layer.depth)};
  Tensor packed = packing.allocate(DenseWeights::floats_for(panels));
  float* const target = packed.values<float>().data();
  panels.pack(weights.values<float>().data(), layer.is_transposed ? 1 : layer.columns,
              layer.is_transposed ? layer.depth : 1, layer.epilogue.affine.scale.data(), target);
  panels.pack_bias(layer.epilogue.affine.shift.data(), target + panels.floats());
  return [epilogue = layer.epilogue, dense = DenseWeights(panels, packed)](Scheduler& scheduler) {
    schedule_packed(scheduler, epilogue, dense);
  };
}

std::optional<Match> match_matmul(const GraphView& view, OperationIndex head) {
  if (!is_float_product(view, head)) {
    return std::nullopt;
  }
  if (std::optional<Match> packed = match_packed(view, head)) {
    return packed;
  }
  return ready_match({head}, [head](Scheduler& scheduler) {
    schedule_unpacked(scheduler, head);
    if (scheduler.operation(head).is("Gemm")) {
      schedule_gemm_addend(scheduler, head);
    }
  });
}

}  // namespace stagewise::cpu
