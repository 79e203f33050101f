#include "libpipeline/backends/fusion/conv.hpp"

#include "graph/ops/conv.hpp"

namespace stagewise {

void check_filters(const Operation& conv, const Fact& weights, const Fact* bias) {
  const Fact any_input{ElementType::Float32, Shape(weights.shape.value().size(), free_size)};
  conv_shape(Call(conv, {&any_input, &weights, bias}));
}

bool is_constant_conv(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!call.operation().is("Conv") || !view.is_float(head) || !call.knows(1) || !call.knows(2)) {
    return false;
  }
  check_filters(call.operation(), call.fact(1), call.has(2) ? &call.fact(2) : nullptr);
  return call.value(1).size() > 0;
}

Epilogue match_conv_epilogue(const GraphView& view, OperationIndex head, bool takes_residual) {
  const Call call = view.call(head);
  const std::int64_t count = call.shape(1)[0];
  return match_epilogue(view, head, {count, call.rank(1) - 1},
                        {Reals(count, 1), call.has(2) ? reals_of(call.value(2)) : Reals(count)},
                        takes_residual);
}

bool is_depthwise(const Shape& weights, const Attributes& attributes) {
  return weights.size() <= 4 && weights[1] == 1 && weights[0] == attributes.integer("group", 1);
}

}  // namespace stagewise
