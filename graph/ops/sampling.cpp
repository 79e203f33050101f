// Sampling at computed positions: GridSample, AffineGrid and DeformConv.

#include "graph/ops/sampling.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "graph/ops/conv.hpp"
#include "graph/ops/grid_axis.hpp"

namespace stagewise {
namespace {

Shapes grid_sample_shape(const Call& call) {
  call.require_rank(0, 3);
  Shape grid(call.rank(0), free_size);
  grid.front() = call.shape(0)[0];
  grid.back() = call.rank(0) - 2;
  call.require_shape(1, grid);
  return {
      concatenated(Sizes(call.shape(0)).first(2), Sizes(call.shape(1)).subspan(1, grid.back()))};
}

void evaluate_grid_sample(const Call& call, Outputs outputs) {
  const Sizes sides = Sizes(call.shape(0)).subspan(2);
  const auto axes =
      mapped(sides, [&](std::int64_t size) { return GridAxis(call.attributes(), size); });
  const Reals input = reals_of(call.value(0));
  const Reals grid = reals_of(call.value(1));
  const AxisSplit planes(call.shape(0), 1);
  const std::int64_t pixels = AxisSplit(outputs[0].shape(), 1).inner;
  const std::int64_t rank = call.rank(0) - 2;
  Reals result(outputs[0].size());
  for (std::int64_t point = 0; point < planes.outer * pixels; ++point) {
    Neighbours neighbours{{0, 1}};
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      // The grid lists the innermost axis first.
      Neighbours own;
      axes[axis].for_neighbours(grid[(point + 1) * rank - 1 - axis],
                                [&](std::int64_t pixel, double weight) {
                                  own.push_back({pixel, weight});
                                });
      neighbours = along_both(neighbours, own, sides[axis]);
    }
    for (std::int64_t channel = 0; channel < planes.extent; ++channel) {
      const std::int64_t plane = point / pixels * planes.extent + channel;
      result[plane * pixels + point % pixels] =
          blend(input.data() + plane * planes.inner, neighbours);
    }
  }
  store(std::move(result), outputs[0]);
}

Shapes affine_grid_shape(const Call& call) {
  if (!call.knows(1)) {
    return {};
  }
  const Integers sizes = call.integers(1);
  const std::int64_t rank = std::ssize(sizes) - 2;
  if (rank != 2 && rank != 3) {
    fail("the size {} must have 4 or 5 numbers", list_to_string(sizes));
  }
  checked_byte_count(call.type(0), sizes);
  call.require_shape(0, {sizes[0], rank, rank + 1});
  return {concatenated(concatenated(Shape{sizes[0]}, Sizes(sizes).subspan(2)), Shape{rank})};
}

void evaluate_affine_grid(const Call& call, Outputs outputs) {
  const Reals matrices = reals_of(call.value(0));
  const Shape& shape = outputs[0].shape();
  const std::int64_t rank = shape.back();
  const bool aligns_corners = call.attributes().flag("align_corners");
  Reals result;
  for_each_position(shape, [&](Sizes place) {
    const double* const row = &matrices[(place.front() * rank + place.back()) * (rank + 1)];
    double sum = row[rank];
    for (std::int64_t column = 0; column < rank; ++column) {
      const auto index = static_cast<double>(place[rank - column]);
      const auto size = static_cast<double>(shape[rank - column]);
      sum += row[column] * (aligns_corners ? 2 * index / std::max(size - 1, 1.0) - 1
                                           : (2 * index + 1) / size - 1);
    }
    result.push_back(sum);
  });
  store(std::move(result), outputs[0]);
}

Shapes deform_conv_shape(const Call& call) {
  const Shape output = conv_shape(Call(
      call.operation(), {&call.fact(0), &call.fact(1), call.has(3) ? &call.fact(3) : nullptr}))[0];
  const std::int64_t groups = call.attributes().integer("offset_group", 1);
  if (groups < 1 || (call.shape(0)[1] != free_size && call.shape(0)[1] % groups != 0)) {
    fail("{} channels do not divide into {} offset groups", call.shape(0)[1], groups);
  }
  Shape each = output;
  each[1] = element_count(concatenated(Shape{groups}, Sizes(call.shape(1)).subspan(2)));
  call.require_shape(4, each);
  each[1] = element_count(Shape{each[1], call.rank(0) - 2});
  call.require_shape(2, each);
  return {output};
}

/// What the window sees for one output pixel of one image, by channel and tap.
Reals deformed_patch(const Call& call, const Window& window, const std::array<Reals, 3>& values,
                     Sizes place, std::int64_t pixel) {
  const auto& [input, offsets, mask] = values;
  const AxisSplit planes(call.shape(0), 1);
  const std::int64_t pixels = AxisSplit(call.shape(2), 1).inner;
  const std::int64_t groups = call.attributes().integer("offset_group", 1);
  const Shape kernel = sizes_of(window, &WindowAxis::kernel);
  const std::int64_t taps = element_count(kernel);
  Reals patch(planes.extent * taps);
  Integers tap(window.size());
  for (std::int64_t entry = 0; entry < groups * taps; ++entry, next_position(tap, kernel)) {
    const std::int64_t row = place[0] * groups * taps + entry;
    Neighbours neighbours{{0, call.has(4) ? mask[row * pixels + pixel] : 1}};
    for (std::size_t axis = 0; axis < window.size(); ++axis) {
      const double position = static_cast<double>(window[axis].source(place[axis + 1], tap[axis])) +
                              offsets[(row * window.size() + axis) * pixels + pixel];
      neighbours = along_both(neighbours, linear_neighbours(position, window[axis].input),
                              window[axis].input);
    }
    const std::int64_t count = planes.extent / groups;
    for (std::int64_t channel = entry / taps * count; channel < (entry / taps + 1) * count;
         ++channel) {
      patch[channel * taps + entry % taps] =
          blend(input.data() + (place[0] * planes.extent + channel) * planes.inner, neighbours);
    }
  }
  return patch;
}

void evaluate_deform_conv(const Call& call, Outputs outputs) {
  const Window window = conv_window(call);
  const std::array values{reals_of(call.value(0)), reals_of(call.value(2)),
                          call.has(4) ? reals_of(call.value(4)) : Reals()};
  const Reals weights = reals_of(call.value(1));
  const AxisSplit planes(outputs[0].shape(), 1);
  const Reals bias = call.has(3) ? reals_of(call.value(3)) : Reals(planes.extent);
  const std::int64_t depth = AxisSplit(call.shape(1), 0).inner;
  const std::int64_t filters_in_group = planes.extent / call.attributes().integer("group", 1);
  Reals result(outputs[0].size());
  std::int64_t point = 0;
  for_each_position(
      concatenated(Shape{planes.outer}, sizes_of(window, &WindowAxis::output)), [&](Sizes place) {
        const std::int64_t pixel = point++ % planes.inner;
        const Reals patch = deformed_patch(call, window, values, place, pixel);
        for (std::int64_t filter = 0; filter < planes.extent; ++filter) {
          result[(place[0] * planes.extent + filter) * planes.inner + pixel] = std::inner_product(
              weights.data() + filter * depth, weights.data() + (filter + 1) * depth,
              patch.data() + filter / filters_in_group * depth, bias[filter]);
        }
      });
  store(std::move(result), outputs[0]);
}

}  // namespace

Neighbours linear_neighbours(double position, std::int64_t size) {
  Neighbours neighbours;
  for (const double pixel : {std::floor(position), std::floor(position) + 1}) {
    if (pixel >= 0 && pixel < static_cast<double>(size)) {
      neighbours.push_back({std::llround(pixel), 1 - std::abs(position - pixel)});
    }
  }
  return neighbours;
}

Neighbours along_both(const Neighbours& outer, const Neighbours& inner, std::int64_t size) {
  Neighbours both;
  for (const Neighbour& one : outer) {
    for (const Neighbour& other : inner) {
      both.push_back({one.index * size + other.index, one.weight * other.weight});
    }
  }
  return both;
}

Operators sampling_operators() {
  return {
      {.type = "AffineGrid",
       .inputs = {2},
       .types = indexed_type,
       .shapes = affine_grid_shape,
       .evaluate = evaluate_affine_grid,
       .shaping_inputs = {1}},
      {.type = "DeformConv",
       .inputs = {3, 5},
       .types = floating_type,
       .shapes = deform_conv_shape,
       .evaluate = evaluate_deform_conv},
      {.type = "GridSample",
       .inputs = {2},
       .types = first_type,
       .shapes = grid_sample_shape,
       .evaluate = evaluate_grid_sample},
  };
}

}  // namespace stagewise
