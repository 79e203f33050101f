#include "libpipeline/backends/cpu/steps/window_product.hpp"

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/simd/narrowing.hpp"

namespace stagewise::cpu {

Product product_of_rows(const Panels& panels, std::int64_t rows, std::int64_t groups) {
  Product product{.panels = panels,
                  .row_starts = offsets_of(Shape{rows}, {groups * panels.depth}),
                  .segments = {0},
                  .output_stride = groups * panels.columns};
  product.count_in_words();
  return product;
}

Shape padded_shape(Shape shape, const Window& window) {
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    shape[axis + 2] += window[axis].pad_before + window[axis].pad_after;
  }
  return shape;
}

std::int64_t corner_of(const Window& window, const Strides& padded) {
  return offset_of(sizes_of(window, &WindowAxis::pad_before), Sizes(padded).subspan(2));
}

Product window_product(const Panels& panels, std::int64_t groups, std::int64_t images,
                       const Window& window, const Strides& input) {
  Shape pixels{images};
  Strides pixel_strides{input[0]};
  Shape taps;
  Strides tap_strides;
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    pixels.push_back(window[axis].output);
    pixel_strides.push_back(window[axis].stride * input[axis + 2]);
    taps.push_back(window[axis].kernel);
    tap_strides.push_back(window[axis].dilation * input[axis + 2]);
  }
  // Taps that touch in memory are one segment, which matters most where there are few channels.
  if (tap_strides.back() == panels.depth / element_count(taps)) {
    taps.back() = 1;
  }
  Product product{.panels = panels,
                  .row_starts = offsets_of(pixels, pixel_strides),
                  .segments = offsets_of(taps, tap_strides),
                  .output_stride = groups * panels.columns};
  product.count_in_words();
  return product;
}

Slot left_for(Scheduler& scheduler, const TileRoutines& routines, Slot floats, const Shape& shape) {
  if (routines.left_per_word == 1) {
    return floats;
  }
  const Slot pairs = scheduler.scratch(element_count(shape) / 2);
  scheduler.add_rows(
      {.input = floats,
       .output = pairs,
       .images = shape[0],
       .y = {.input = shape[1], .output = shape[1]},
       .input_floats = shape[2],
       .output_floats = shape[2] / 2,
       .work = shape[2],
       .make_row = [narrow = narrowing_routines().to_bfloat16](const Frame&, const Rows& input,
                                                               std::int64_t row, float* output) {
         narrow(input.at(row), output, input.floats);
       }});
  return pairs;
}

}  // namespace stagewise::cpu
