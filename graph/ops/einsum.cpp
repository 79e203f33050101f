// Einsum, and GroupedMatMul.

#include <algorithm>

#include "graph/ops/equation.hpp"
#include "graph/ops/numbers.hpp"
#include "graph/ops/reals.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

/// Strides that read an array of these labels along all of `walked`.
Strides strides_along(const Labels& walked, const Labels& labels, const Shape& shape) {
  const Strides own = row_major_strides(shape);
  Strides strides(walked.size());
  for (std::size_t axis = 0; axis < labels.size(); ++axis) {
    strides[walked.find(labels[axis])] += shape[axis] != 1 ? own[axis] : 0;
  }
  return strides;
}

/// Takes the inputs in one by one, and sums over each label as soon as nothing later has it.
template <typename Number>
void contract(const Call& call, Tensor& output) {
  const Equation equation(call);
  Labels labels;
  Tensor product = Tensor::of<Number>({}, {1});
  for (std::size_t input = 0; input < equation.inputs.size(); ++input) {
    Labels needed = equation.output;
    for (std::size_t later = input + 1; later < equation.inputs.size(); ++later) {
      needed += equation.inputs[later];
    }
    Labels walked;
    Labels kept;
    for (const char label : labels + equation.inputs[input]) {
      if (walked.find(label) == Labels::npos) {
        walked += label;
        kept += needed.find(label) != Labels::npos ? Labels{label} : "";
      }
    }
    kept = input + 1 == equation.inputs.size() ? equation.output : kept;
    Tensor next(element_type_of<Number>, equation.shape_of(kept));
    const std::vector<Number> factor = to_vector<Number>(call.value(input));
    const StridedWalk<3> walk(
        equation.shape_of(walked),
        {strides_along(walked, kept, next.shape()), strides_along(walked, labels, product.shape()),
         strides_along(walked, equation.inputs[input], call.shape(input))});
    walk.for_elements(
        [&, sums = next.values<Number>(), before = product.values<Number>()](const auto& at) {
          sums[at[0]] = Plus()(sums[at[0]], Times()(before[at[1]], factor[at[2]]));
        });
    product = next;
    labels = kept;
  }
  convert_elements(product, output);
}

Shapes einsum_shape(const Call& call) {
  const Equation equation(call);
  return {equation.shape_of(equation.output)};
}

void evaluate_einsum(const Call& call, Outputs outputs) {
  if (kind_of(call.type(0)) == NumberKind::Floating) {
    contract<double>(call, outputs[0]);
  } else {
    contract<std::int64_t>(call, outputs[0]);
  }
}

Shapes grouped_shape(const Call& call) {
  call.require_rank(0, 2, 2);
  const bool is_transposed = call.attributes().flag("transB");
  const std::int64_t depth = call.shape(0)[1];
  call.require_shape(
      1, {free_size, is_transposed ? free_size : depth, is_transposed ? depth : free_size});
  const std::int64_t columns = call.shape(1)[is_transposed ? 1 : 2];
  call.require_shape(2, {call.shape(0)[0], free_size});
  call.require_shape(3, {call.shape(1)[0], columns});
  return {Shape{call.shape(0)[0], call.shape(2)[1], columns}};
}

void evaluate_grouped(const Call& call, Outputs outputs) {
  const Reals input = reals_of(call.value(0));
  const Reals weights = reals_of(call.value(1));
  const Integers groups = call.integers(2);
  const std::int64_t depth = call.shape(0)[1];
  const Shape& shape = outputs[0].shape();
  const Reals bias = call.has(3) ? reals_of(call.value(3)) : Reals(call.shape(1)[0] * shape[2]);
  const bool is_transposed = call.attributes().flag("transB");
  Reals result;
  for_each_position(shape, [&](Sizes place) {
    const std::int64_t group = groups[place[0] * shape[1] + place[1]];
    if (group < 0 || group >= call.shape(1)[0]) {
      fail("there is no group {} among {}", group, call.shape(1)[0]);
    }
    double sum = bias[group * shape[2] + place[2]];
    for (std::int64_t k = 0; k < depth; ++k) {
      const std::int64_t within = is_transposed ? place[2] * depth + k : k * shape[2] + place[2];
      sum += input[place[0] * depth + k] * weights[group * depth * shape[2] + within];
    }
    result.push_back(sum);
  });
  store(std::move(result), outputs[0]);
}

}  // namespace

Operators einsum_operators() {
  return {
      {.type = "Einsum",
       .inputs = {1, any_number},
       .shapes = einsum_shape,
       .evaluate = evaluate_einsum},
      {.type = "GroupedMatMul",
       .inputs = {3, 4},
       .types = first_type,
       .shapes = grouped_shape,
       .evaluate = evaluate_grouped},
  };
}

}  // namespace stagewise
