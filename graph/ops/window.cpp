#include "graph/ops/window.hpp"

#include <algorithm>

#include "graph/base/limits.hpp"

namespace stagewise {
namespace {

Integers checked_list(std::string_view name, Integers values, std::size_t count,
                      std::int64_t least) {
  const auto in_range = [=](std::int64_t value) {
    return value >= least && value <= limits::window_extent;
  };
  if (values.size() != count || !std::ranges::all_of(values, in_range)) {
    fail("{} must be {} numbers from {} to {}, not {}", name, count, least, limits::window_extent,
         list_to_string(values));
  }
  return values;
}

Integers list_attribute(const Attributes& attributes, std::string_view name, std::size_t count,
                        std::int64_t least) {
  Integers values = attributes.integers(name);
  return values.empty() ? Integers(count, least)
                        : checked_list(name, std::move(values), count, least);
}

void set_output(WindowAxis& axis, std::string_view auto_pad, bool round_up_output) {
  const std::int64_t span = (axis.kernel - 1) * axis.dilation + 1;
  if (auto_pad.starts_with("SAME")) {
    axis.output = ceil_divide(axis.input, axis.stride);
    const auto total =
        std::max<std::int64_t>((axis.output - 1) * axis.stride + span - axis.input, 0);
    axis.pad_before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    axis.pad_after = total - axis.pad_before;
    return;
  }
  const std::int64_t padded = axis.input + axis.pad_before + axis.pad_after;
  const std::int64_t slack = padded - span + (round_up_output ? axis.stride - 1 : 0);
  if (slack < 0) {
    fail("the window spans {} elements, but the padded input has only {}", span, padded);
  }
  axis.output = slack / axis.stride + 1;
  // Rounding up never adds a window that starts beyond the input.
  if (round_up_output && axis.source(axis.output - 1, 0) >= axis.input) {
    --axis.output;
  }
}

}  // namespace

Window sliding_window(const Attributes& attributes, Sizes input, Sizes kernel) {
  const std::size_t rank = input.size() - 2;
  const bool kernel_is_known = is_fixed(kernel);
  if (kernel_is_known) {
    checked_list("the kernel's shape", {kernel.begin(), kernel.end()}, rank, 1);
  }
  const Integers strides = list_attribute(attributes, "strides", rank, 1);
  const Integers dilations = list_attribute(attributes, "dilations", rank, 1);
  const std::string_view auto_pad =
      attributes.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const Integers pads =
      auto_pad == "NOTSET" ? list_attribute(attributes, "pads", 2 * rank, 0) : Integers(2 * rank);

  Window window;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    window.push_back({input[axis + 2], kernel_is_known ? kernel[axis] : free_size, strides[axis],
                      dilations[axis], pads[axis], pads[rank + axis], free_size});
    if (kernel_is_known && input[axis + 2] != free_size) {
      set_output(window.back(), auto_pad, attributes.flag("ceil_mode"));
    }
  }
  return window;
}

Shape sizes_of(const Window& window, std::int64_t WindowAxis::*size) {
  return mapped(window, [&](const WindowAxis& axis) { return axis.*size; });
}

Shape windowed_shape(std::int64_t batch, std::int64_t channels, const Window& window) {
  Shape shape = sizes_of(window, &WindowAxis::output);
  shape.insert(shape.begin(), {batch, channels});
  return shape;
}

void for_each_patch(const Window& window, const std::function<void(const Patch&)>& visit) {
  Integers first(window.size());
  Shape inside(window.size());
  Patch patch;
  for_each_position(sizes_of(window, &WindowAxis::output), [&](Sizes position) {
    patch.taps.clear();
    patch.padded_taps = 1;
    for (std::size_t axis = 0; axis < window.size(); ++axis) {
      first[axis] = window[axis].taps_before(position[axis], 0);
      inside[axis] = window[axis].taps_before(position[axis], window[axis].input) - first[axis];
      patch.padded_taps *= static_cast<double>(window[axis].padded_taps(position[axis]));
    }
    for_each_position(inside, [&](Sizes step) {
      // It may wrap in a pool, which has no weights to look up.
      std::uint64_t number = 0;
      std::int64_t offset = 0;
      for (std::size_t axis = 0; axis < window.size(); ++axis) {
        const std::int64_t tap = first[axis] + step[axis];
        number = number * window[axis].kernel + tap;
        offset = offset * window[axis].input + window[axis].source(position[axis], tap);
      }
      patch.taps.push_back({static_cast<std::int64_t>(number), offset});
    });
    visit(patch);
    ++patch.output;
  });
}

}  // namespace stagewise
