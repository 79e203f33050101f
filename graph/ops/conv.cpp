// Convolution over any number of spatial axes.

#include "graph/ops/conv.hpp"

#include "graph/ops/reals.hpp"

namespace stagewise {

Window conv_window(const Call& call) {
  return sliding_window(call.attributes(), call.shape(0), Sizes(call.shape(1)).subspan(2));
}

std::int64_t conv_groups(const Call& call) {
  call.require_rank(1, 3);
  call.require_rank(0, call.rank(1), call.rank(1));
  const Shape& weights = call.shape(1);
  const std::int64_t groups = call.attributes().integer("group", 1);
  if (groups < 1 || (weights[0] != free_size && weights[0] % groups != 0)) {
    fail("weights of shape {} do not divide into {} groups", to_string(weights), groups);
  }
  return groups;
}

Shapes conv_shape(const Call& call) {
  const std::int64_t groups = conv_groups(call);
  const Shape& input = call.shape(0);
  const Shape& weights = call.shape(1);
  const std::int64_t expected = element_count(Shape{weights[1], groups});
  if (!merge_sizes(input[1], expected)) {
    fail("input has {} channels, the weights expect {}", input[1], expected);
  }
  const Integers kernel = call.attributes().integers("kernel_shape");
  if (!kernel.empty() && !compatible(kernel, Sizes(weights).subspan(2))) {
    fail("kernel_shape is {}, but the weights have shape {}", list_to_string(kernel),
         to_string(weights));
  }
  if (call.has(2) && !compatible(call.shape(2), Shape{weights[0]})) {
    fail("the bias has shape {}, but there are {} filters", to_string(call.shape(2)), weights[0]);
  }
  return {windowed_shape(input[0], weights[0], conv_window(call))};
}

namespace {

void evaluate_conv(const Call& call, Outputs outputs) {
  const Reals input = reals_of(call.value(0));
  const Reals weights = reals_of(call.value(1));
  const AxisSplit images(call.shape(0), 1);
  const AxisSplit filters(call.shape(1), 1);
  const Reals bias = call.has(2) ? reals_of(call.value(2)) : Reals(filters.outer);
  const std::int64_t filters_in_group = filters.outer / call.attributes().integer("group", 1);
  const std::int64_t pixels = AxisSplit(outputs[0].shape(), 1).inner;

  Reals result(outputs[0].size());
  for_each_patch(conv_window(call), [&](const Patch& patch) {
    for (std::int64_t image = 0; image < images.outer; ++image) {
      for (std::int64_t filter = 0; filter < filters.outer; ++filter) {
        const std::int64_t first_channel = filter / filters_in_group * filters.extent;
        double sum = bias[filter];
        for (std::int64_t channel = 0; channel < filters.extent; ++channel) {
          const std::int64_t plane =
              (image * images.extent + first_channel + channel) * images.inner;
          const std::int64_t kernel = (filter * filters.extent + channel) * filters.inner;
          for (const Patch::Tap& tap : patch.taps) {
            sum += input[plane + tap.input] * weights[kernel + tap.kernel];
          }
        }
        result[(image * filters.outer + filter) * pixels + patch.output] = sum;
      }
    }
  });
  store(std::move(result), outputs[0]);
}

std::int64_t conv_multiplies(const Call& call) {
  return element_count(Sizes(call.shape(1)).subspan(1));
}

}  // namespace

Operators conv_operators() {
  return {{.type = "Conv",
           .inputs = {2, 3},
           .types = floating_type,
           .shapes = conv_shape,
           .evaluate = evaluate_conv,
           .multiplies = conv_multiplies}};
}

}  // namespace stagewise
