// Pooling under a sliding window. The global averages and maxima are reductions.

#include "graph/ops/pool.hpp"

#include <cmath>

#include "graph/ops/reals.hpp"

namespace stagewise {

Window pool_window(const Call& call) {
  const auto& kernel = call.attributes().required<Integers>("kernel_shape");
  if (!is_fixed(kernel)) {
    fail("kernel_shape {} has a negative size", list_to_string(kernel));
  }
  return sliding_window(call.attributes(), call.shape(0), kernel);
}

namespace {

Shapes pool_shape(const Call& call) {
  call.require_rank(0, 3);
  const Window window = pool_window(call);
  for (const WindowAxis& axis : window) {
    // ONNX's own tests divide by all taps here, and ONNX Runtime by those up to the padding's end.
    if (call.attributes().flag("count_include_pad") && axis.dilation > 1 && axis.output > 0 &&
        !axis.is_inside_padding(axis.source(axis.output - 1, axis.kernel - 1))) {
      fail(
          "count_include_pad is ambiguous for a dilated window that ceil_mode takes past the "
          "padding");
    }
  }
  return {windowed_shape(call.shape(0)[0], call.shape(0)[1], window)};
}

/// Sets each element of `output` to `pool(patch, start of its input plane, its own offset)`.
template <typename Pool>
void pool_planes(const Call& call, Tensor& output, const Pool& pool) {
  const AxisSplit input(call.shape(0), 1);
  const std::int64_t pixels = AxisSplit(output.shape(), 1).inner;
  Reals result(output.size());
  for_each_patch(pool_window(call), [&](const Patch& patch) {
    for (std::int64_t plane = 0; plane < input.outer * input.extent; ++plane) {
      const std::int64_t offset = plane * pixels + patch.output;
      result[offset] = pool(patch, plane * input.inner, offset);
    }
  });
  store(std::move(result), output);
}

void evaluate_average_pool(const Call& call, Outputs outputs) {
  const Reals input = reals_of(call.value(0));
  const bool counts_padding = call.attributes().flag("count_include_pad");
  pool_planes(call, outputs[0], [&](const Patch& patch, std::int64_t plane, std::int64_t) {
    double sum = 0;
    for (const Patch::Tap& tap : patch.taps) {
      sum += input[plane + tap.input];
    }
    return sum /
           std::max(counts_padding ? patch.padded_taps : static_cast<double>(patch.taps.size()),
                    1.0);
  });
}

double power_of(const Call& call) {
  return call.opset() < 2 ? call.attributes().number("p", 2)
                          : static_cast<double>(call.attributes().integer("p", 2));
}

void evaluate_lp_pool(const Call& call, Outputs outputs) {
  const Reals input = reals_of(call.value(0));
  pool_planes(call, outputs[0],
              [&, power = power_of(call)](const Patch& patch, std::int64_t plane, std::int64_t) {
                double sum = 0;
                for (const Patch::Tap& tap : patch.taps) {
                  sum += std::pow(std::abs(input[plane + tap.input]), power);
                }
                return std::pow(sum, 1 / power);
              });
}

Shapes global_shape(const Call& call) {
  call.require_rank(0, 2);
  return {concatenated(Sizes(call.shape(0)).first(2), Shape(call.rank(0) - 2, 1))};
}

void evaluate_global_lp_pool(const Call& call, Outputs outputs) {
  const std::int64_t pixels = AxisSplit(call.shape(0), 1).inner;
  const double power = power_of(call);
  Reals result(outputs[0].size());
  std::int64_t place = 0;
  for (const double value : reals_of(call.value(0))) {
    result[place++ / pixels] += std::pow(std::abs(value), power);
  }
  for (double& sum : result) {
    sum = std::pow(sum, 1 / power);
  }
  store(std::move(result), outputs[0]);
}

std::int64_t to_column_major(std::int64_t offset, Sizes shape) {
  std::int64_t result = 0;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    result = result * shape[axis] + offset % shape[axis];
    offset /= shape[axis];
  }
  return result;
}

void evaluate_max_pool(const Call& call, Outputs outputs) {
  const Reals input = reals_of(call.value(0));
  const bool column_major = call.attributes().flag("storage_order");
  const Sizes spatial = Sizes(call.shape(0)).subspan(2);
  pool_planes(call, outputs[0], [&](const Patch& patch, std::int64_t plane, std::int64_t offset) {
    double largest = -std::numeric_limits<double>::infinity();
    std::int64_t place = -1;
    for (const Patch::Tap& tap : patch.taps) {
      const double value = input[plane + tap.input];
      if (place < 0 || value > largest || std::isnan(value)) {
        largest = value;
        place = tap.input;
      }
    }
    if (outputs.size() > 1) {
      outputs[1].values<std::int64_t>()[offset] =
          place < 0 ? place : plane + (column_major ? to_column_major(place, spatial) : place);
    }
    return largest;
  });
}

}  // namespace

Operators pool_operators() {
  return {
      {.type = "AveragePool",
       .types = floating_type,
       .shapes = pool_shape,
       .evaluate = evaluate_average_pool},
      {.type = "GlobalLpPool",
       .types = floating_type,
       .shapes = global_shape,
       .evaluate = evaluate_global_lp_pool},
      {.type = "LpPool",
       .types = floating_type,
       .shapes = pool_shape,
       .evaluate = evaluate_lp_pool},
      {.type = "MaxPool",
       .outputs = {1, 2},
       .types = values_and_indices,
       .shapes = pool_shape,
       .evaluate = evaluate_max_pool},
  };
}

}  // namespace stagewise
