#pragma once

#include "graph/ops/operator.hpp"
#include "graph/tensor/strided.hpp"

/// What the operators that work element by element have in common.
namespace stagewise {

using RealFunction = std::function<double(double)>;

/// An operator that maps floats through the function that `make` builds from the attributes. It
/// computes in double precision and rounds once.
Operator real_operator(std::string_view type,
                       const std::function<RealFunction(const Attributes&)>& make);
Operator real_operator(std::string_view type, double (*function)(double));

/// Whether the operation lines its second input up by an "axis" attribute, as before opset 7.
bool has_legacy_broadcast(const Operation& operation);

/// The shape of an input as NumPy's broadcasting must see it.
Shape aligned_shape(const Call& call, std::size_t input);

/// The broadcast of all the inputs' shapes.
Shapes broadcast_shape(const Call& call);

/// Sets each element of `output` to `function(one)`, in the input's own type.
template <typename Function>
void map_elements(const Tensor& input, Tensor& output, const Function& function) {
  visit_type(input.type(), [&]<typename T>() {
    T* next = output.values<T>().data();
    for (const Arithmetic<T> value : input.values<T>()) {
      *next++ = static_cast<T>(function(value));
    }
  });
}

/// Sets each element of `output` to `function(one, other)` over the broadcast inputs, which have
/// one type. The output has that type too, or is bool if `function` returns that.
template <typename Function>
void combine_elements(const Tensor& first, const Tensor& second, Tensor& output,
                      const Function& function) {
  const Shape& shape = output.shape();
  const StridedWalk<2> walk(
      shape, {broadcast_strides(first, shape.size()), broadcast_strides(second, shape.size())});
  visit_type(first.type(), [&]<typename T>() {
    using Number = Arithmetic<T>;
    using Result = std::invoke_result_t<Function, Number, Number>;
    using Stored = std::conditional_t<std::is_same_v<Result, bool>, bool, T>;
    const T* const ones = first.values<T>().data();
    const T* const others = second.values<T>().data();
    Stored* next = output.values<Stored>().data();
    walk.for_elements([&](const auto& offsets) {
      *next++ = static_cast<Stored>(function(Number{ones[offsets[0]]}, Number{others[offsets[1]]}));
    });
  });
}

/// Calls `visit(one, other)` for each pair of strings of the two broadcast inputs.
template <typename Visit>
void for_string_pairs(const Call& call, const Visit& visit) {
  const Shape shape = broadcast(call.shape(0), call.shape(1));
  const auto strides = [&](int input) {
    return broadcast_strides(call.value(input), shape.size());
  };
  StridedWalk<2>(shape, {strides(0), strides(1)}).for_elements([&](const auto& offsets) {
    visit(call.value(0).values<std::string_view>()[offsets[0]],
          call.value(1).values<std::string_view>()[offsets[1]]);
  });
}

/// An operator that applies `function` to two broadcast inputs.
template <typename Function>
Operator binary_operator(std::string_view type, Function function,
                         Types (*types)(const Call&) = same_type) {
  const auto evaluate = [function](const Call& call, Outputs outputs) {
    combine_elements(call.value(0), reshaped(call.value(1), aligned_shape(call, 1)), outputs[0],
                     function);
  };
  return {
      .type = type, .inputs = {2}, .types = types, .shapes = broadcast_shape, .evaluate = evaluate};
}

}  // namespace stagewise
