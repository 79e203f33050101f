#pragma once

#include "graph/ops/window.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"
#include "libpipeline/backends/cpu/schedule/scheduler.hpp"

/// What the kernels share that hand a left factor to a `Product`.
namespace stagewise::cpu {

/// A product whose left factor is a row-major matrix. With several groups, each row of that and of
/// the output holds all of them side by side, and this is the product of one.
Product product_of_rows(const Panels& panels, std::int64_t rows, std::int64_t groups = 1);

/// The shape of an input [N, C, ...] with the window's padding around it.
Shape padded_shape(Shape shape, const Window& window);

/// Where the input's first pixel lies in that, given its strides.
std::int64_t corner_of(const Window& window, const Strides& padded);

/// One group of a convolution over a padded channels-last input with those strides. Its rows are
/// the output pixels, and its depth is in the order (tap, channel).
Product window_product(const Panels& panels, std::int64_t groups, std::int64_t images,
                       const Window& window, const Strides& input);

/// The floats of a slot in the type that `routines` take on the left: the slot itself, or a copy in
/// bfloat16. `shape` is [images, rows, an even number of floats].
Slot left_for(Scheduler& scheduler, const TileRoutines& routines, Slot floats, const Shape& shape);

}  // namespace stagewise::cpu
