#include "graph/ops/elementwise.hpp"

namespace stagewise {

Operator real_operator(std::string_view type,
                       const std::function<RealFunction(const Attributes&)>& make) {
  const auto types = [make](const Call& call) {
    make(call.attributes());  // Bad attributes are reported when the model is loaded.
    return floating_type(call);
  };
  const auto evaluate = [make](const Call& call, Outputs outputs) {
    const RealFunction function = make(call.attributes());
    map_elements(call.value(0), outputs[0], [&]<typename Number>(Number value) {
      return convert_number<Number>(function(static_cast<double>(value)));
    });
  };
  return {.type = type, .types = types, .evaluate = evaluate};
}

Operator real_operator(std::string_view type, double (*function)(double)) {
  return real_operator(type, [function](const Attributes&) { return function; });
}

bool has_legacy_broadcast(const Operation& operation) {
  return operation.opset < 7 && (operation.attributes.has("axis") || operation.is("PRelu"));
}

Shape aligned_shape(const Call& call, std::size_t input) {
  Shape shape = call.shape(input);
  if (input == 1 && has_legacy_broadcast(call.operation()) && call.rank(1) < call.rank(0)) {
    // The old PRelu has no attribute, and a slope for each channel.
    const std::int64_t axis = call.axis(call.rank(0) > 1 ? 1 : 0);
    shape.resize(std::max(call.rank(1), call.rank(0) - axis), 1);
  }
  return shape;
}

Shapes broadcast_shape(const Call& call) {
  Shape shape;
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    shape = broadcast(shape, aligned_shape(call, input));
  }
  return {shape};
}

}  // namespace stagewise
