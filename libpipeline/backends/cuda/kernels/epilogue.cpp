#include "libpipeline/backends/cuda/kernels/epilogue.hpp"

namespace stagewise::cuda {

void schedule_with_epilogue(Scheduler& scheduler, const Epilogue& epilogue, Layout layout,
                            const std::function<Array(const Fused&)>& compute) {
  const ElementType type = scheduler.setting().arithmetic.type;
  const Array residual = scheduler.at(epilogue.residual);
  if (residual && residual.shape != scheduler.shape(epilogue.scaled)) {
    const Array result = compute({});
    const Array sum = scheduler.make(type, scheduler.shape(epilogue.output), layout);
    scheduler.map(MapKind::Add, {result, residual}, sum, epilogue.activation);
    scheduler.define(epilogue.output, sum);
    return;
  }
  const bool is_relu = epilogue.activation == Activation{.bounds = {.low = 0}};
  const Array result =
      compute({residual ? scheduler.dense(residual, layout, type) : Array(), is_relu});
  if (!is_relu && epilogue.activation != Activation()) {
    scheduler.map(MapKind::Copy, {result}, result, epilogue.activation);
  }
  scheduler.define(epilogue.output, result);
}

Tensor scaled_weights(const Tensor& weights, const Reals& scales, ElementType type) {
  Tensor scaled = weights.clone();
  const std::span<float> values = scaled.values<float>();
  for (std::size_t at = 0; at < values.size(); ++at) {
    values[at] = static_cast<float>(values[at] * scales[at / (values.size() / scales.size())]);
  }
  return converted(scaled, type);
}

Uploaded upload(const Reals& numbers, ElementType type) {
  return Uploaded(converted(Tensor::of({std::ssize(numbers)}, numbers), type));
}

}  // namespace stagewise::cuda
