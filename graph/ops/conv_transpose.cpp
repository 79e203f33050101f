// Operators that spread each element over a window: ConvTranspose and Col2Im.

#include "graph/ops/conv_transpose.hpp"

#include "graph/base/limits.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

Integers spatial_list(const Call& call, std::string_view name) {
  const std::int64_t rank = call.rank(0) - 2;
  Integers sizes = call.attributes().integers(name);
  if (std::ssize(sizes) == rank + 2) {
    sizes.erase(sizes.begin(), sizes.begin() + 2);
  }
  for (const std::int64_t size : sizes) {
    if (std::ssize(sizes) != rank || size < 0 || size > limits::tensor_bytes) {
      fail("{} is {}, but must be {} sizes", name, list_to_string(sizes), rank);
    }
  }
  return sizes;
}

Shapes conv_transpose_shape(const Call& call) {
  const std::int64_t groups = conv_groups(call);
  const Shape& weights = call.shape(1);
  if (!merge_sizes(call.shape(0)[1], weights[0])) {
    fail("input has {} channels, the weights expect {}", call.shape(0)[1], weights[0]);
  }
  const std::int64_t filters = element_count(Shape{weights[1], groups});
  call.require_shape(2, {filters});
  return {concatenated(Shape{call.shape(0)[0], filters},
                       sizes_of(transposed_window(call), &WindowAxis::input))};
}

void evaluate_conv_transpose(const Call& call, Outputs outputs) {
  const Reals input = reals_of(call.value(0));
  const Reals weights = reals_of(call.value(1));
  const AxisSplit images(call.shape(0), 1);
  const AxisSplit filters(call.shape(1), 1);
  const AxisSplit planes(outputs[0].shape(), 1);
  const std::int64_t channels_in_group = images.extent / call.attributes().integer("group", 1);
  const Reals bias = call.has(2) ? reals_of(call.value(2)) : Reals(planes.extent);
  Reals result(outputs[0].size());
  for (std::int64_t place = 0; place < std::ssize(result); ++place) {
    result[place] = bias[place / planes.inner % planes.extent];
  }
  const auto spread = [&](const Patch& patch) {
    for (std::int64_t source = 0; source < images.outer * images.extent; ++source) {
      const std::int64_t channel = source % images.extent;
      const double value = input[source * images.inner + patch.output];
      const std::int64_t first_plane =
          source / images.extent * planes.extent + channel / channels_in_group * filters.extent;
      for (std::int64_t filter = 0; filter < filters.extent; ++filter) {
        const std::int64_t kernel = (channel * filters.extent + filter) * filters.inner;
        for (const Patch::Tap& tap : patch.taps) {
          result[(first_plane + filter) * planes.inner + tap.input] +=
              value * weights[kernel + tap.kernel];
        }
      }
    }
  };
  if (!input.empty()) {
    for_each_patch(transposed_window(call), spread);
  }
  store(std::move(result), outputs[0]);
}

std::int64_t conv_transpose_multiplies(const Call& call) {
  const Window window = transposed_window(call);
  return call.shape(1)[0] / call.attributes().integer("group", 1) *
         ceil_divide(element_count(sizes_of(window, &WindowAxis::kernel)),
                     element_count(sizes_of(window, &WindowAxis::stride)));
}

Window column_window(const Call& call) {
  const Integers image = call.integers(1);
  checked_byte_count(call.type(0), concatenated(image, call.integers(2)));
  return sliding_window(call.attributes(), concatenated(Shape{1, 1}, image), call.integers(2));
}

Shapes col2im_shape(const Call& call) {
  call.require_rank(0, 3, 3);
  if (!call.knows(1) || !call.knows(2)) {
    return {};
  }
  const Window window = column_window(call);
  const std::int64_t taps = element_count(call.integers(2));
  const Shape& input = call.shape(0);
  if ((input[1] != free_size && input[1] % taps != 0) ||
      !merge_sizes(input[2], element_count(sizes_of(window, &WindowAxis::output)))) {
    fail("columns of shape {} do not suit the image and the block", to_string(input));
  }
  return {concatenated(Shape{input[0], input[1] == free_size ? free_size : input[1] / taps},
                       call.integers(1))};
}

void evaluate_col2im(const Call& call, Outputs outputs) {
  const Reals input = reals_of(call.value(0));
  const AxisSplit planes(outputs[0].shape(), 1);
  const std::int64_t taps = element_count(call.integers(2));
  Reals result(outputs[0].size());
  for_each_patch(column_window(call), [&, blocks = call.shape(0)[2]](const Patch& patch) {
    for (std::int64_t plane = 0; plane < planes.outer * planes.extent; ++plane) {
      for (const Patch::Tap& tap : patch.taps) {
        result[plane * planes.inner + tap.input] +=
            input[(plane * taps + tap.kernel) * blocks + patch.output];
      }
    }
  });
  store(std::move(result), outputs[0]);
}

}  // namespace

Window transposed_window(const Call& call) {
  Window window = sliding_window(call.attributes(), Shape(call.rank(0), free_size),
                                 Sizes(call.shape(1)).subspan(2));
  const Integers extra = spatial_list(call, "output_padding");
  const Integers wanted = spatial_list(call, "output_shape");
  const std::string_view auto_pad =
      call.attributes().choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (std::size_t place = 0; place < window.size(); ++place) {
    WindowAxis& axis = window[place];
    axis.output = call.shape(0)[place + 2];
    if (axis.output == free_size || axis.kernel == free_size) {
      continue;
    }
    const std::int64_t full = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation +
                              1 + (extra.empty() ? 0 : extra[place]);
    axis.input = full - axis.pad_before - axis.pad_after;
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      axis.input = wanted.empty() ? axis.output * axis.stride : wanted[place];
      const std::int64_t total = std::max<std::int64_t>(full - axis.input, 0);
      axis.pad_before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      axis.pad_after = total - axis.pad_before;
    }
    if (axis.input < 0) {
      fail("the padding leaves no output along axis {}", place + 2);
    }
  }
  return window;
}

Operators conv_transpose_operators() {
  return {
      {.type = "Col2Im",
       .inputs = {3},
       .types = indexed_type,
       .shapes = col2im_shape,
       .evaluate = evaluate_col2im,
       .shaping_inputs = {1, 2}},
      {.type = "ConvTranspose",
       .inputs = {2, 3},
       .types = floating_type,
       .shapes = conv_transpose_shape,
       .evaluate = evaluate_conv_transpose,
       .multiplies = conv_transpose_multiplies},
  };
}

}  // namespace stagewise
