// Convolutions and matrix products of bytes with constant weights. Their sums are exact.

#include <bit>
#include <cstring>

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/byte_pointwise.hpp"
#include "libpipeline/backends/cpu/kernels/depthwise.hpp"
#include "libpipeline/backends/cpu/kernels/int8_ending.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/steps/int8_weights.hpp"
#include "libpipeline/backends/cpu/steps/window_product.hpp"

namespace stagewise::cpu {
namespace {

/// The left factor as a convolution's input. A matrix is one line of pixels.
struct Image {
  Image(Scheduler& scheduler, const QuantisedProduct& product)
      : layout(product.is_convolution ? Layout::ChannelsLast : Layout::RowMajor),
        shape(scheduler.shape(product.input)),
        operand(product.input),
        levels(scheduler, scheduler.fact(product.input).type, {}, product.input_zero) {
    if (product.is_convolution) {
      window = sliding_window(scheduler.operation(product.epilogue.operations[0]).attributes, shape,
                              Sizes(scheduler.shape(product.weights)).subspan(2));
    } else {
      shape = {1, shape.back(), element_count(shape) / shape.back()};
      window = {{.input = shape[2], .output = shape[2]}};
    }
  }

  /// Which is the output's too.
  Layout layout;
  Shape shape;
  OperandIndex operand;
  QuantisationSlots levels;
  Window window;
};

/// The bytes inside a border of their zero point, with each group's channels in whole words.
Slot padded_bytes(Scheduler& scheduler, const Image& image, const Int8Weights& weights,
                  const Shape& padded) {
  if (padded == image.shape) {
    return scheduler.read(image.operand, image.layout);
  }
  const std::int64_t count = element_count(padded);
  const Slot slot = scheduler.scratch(count / 4);
  scheduler.add([=, levels = image.levels](const Frame& frame) {
    std::memset(frame.bytes(slot), levels.in(frame).zero, count);
  });
  View target{slot, strides_of(Layout::ChannelsLast, padded)};
  target.offset = corner_of(image.window, target.strides);
  if (image.layout == Layout::ChannelsLast && image.shape[1] < 8 && weights.groups == 1) {
    // With so few channels, as in a first layer, a line of one channel is the longer run.
    const View source = scheduler.elements(image.operand);
    scheduler.add([=, copy = StridedCopy(image.shape, target.strides, source.strides, 1)](
                      const Frame& frame) {
      copy(frame.bytes(slot) + target.offset, frame.bytes(source.slot) + source.offset);
    });
    return slot;
  }
  View source{scheduler.read(image.operand, image.layout),
              strides_of(Layout::ChannelsLast, image.shape)};
  Shape by_groups = image.shape;
  by_groups[1] = weights.channels;
  by_groups.insert(by_groups.begin() + 1, weights.groups);
  target.strides.insert(target.strides.begin() + 1, weights.padded_channels);
  source.strides.insert(source.strides.begin() + 1, weights.channels);
  scheduler.add(copy_step(by_groups, ElementType::UInt8, target, source));
  return slot;
}

/// What the bytes and their zero point must gain to be signed or not, as the routines take them.
std::int64_t left_shift(const QuantisationSlots& levels, const Int8Weights& weights) {
  return (levels.is_signed ? 128 : 0) - (weights.panels.routines.is_left_signed ? 128 : 0);
}

/// A `shift` of 128 either way flips each byte's top bit.
template <typename T>
Slot shifted_copy(Scheduler& scheduler, Slot bytes, std::int64_t count, std::int64_t shift) {
  const Slot copy = scheduler.scratch(count / 4 * std::int64_t{sizeof(T)});
  scheduler.add([=, flip = shift != 0 ? 128 : 0](const Frame& frame) {
    parallel_for(frame.context, count / 4, 1, [&](auto first, auto last) {
      const auto* const source = frame.elements<std::uint8_t>(bytes);
      std::transform(source + 4 * first, source + 4 * last, frame.elements<T>(copy) + 4 * first,
                     [flip](std::uint8_t byte) { return static_cast<T>(byte ^ flip); });
    });
  });
  return copy;
}

/// What each group's sums start from, for this run's zero point.
Slot starting_sums(Scheduler& scheduler, const QuantisedProduct& product,
                   const Int8Weights& weights, const QuantisationSlots& levels) {
  const Panels& panels = weights.panels;
  const Slot slot = scheduler.scratch(weights.groups * panels.padded_columns());
  scheduler.add([=, &product, &weights, &panels](const Frame& frame) {
    const std::int64_t zero = levels.in(frame).zero + left_shift(levels, weights);
    for (std::int64_t group = 0, filter = 0; group < weights.groups; ++group) {
      auto* const sums = frame.elements<std::int32_t>(slot) + group * panels.padded_columns();
      std::fill(sums + panels.columns, sums + panels.padded_columns(), 0);
      for (std::int64_t column = 0; column < panels.columns; ++column, ++filter) {
        sums[column] = static_cast<std::int32_t>(static_cast<std::int64_t>(product.bias[filter]) -
                                                 zero * weights.totals[filter]);
      }
    }
  });
  return slot;
}

/// For each group and each row, the sum of the left factor. Absent where nothing needs it.
Slot row_sums_of(Scheduler& scheduler, const Int8Weights& weights, Product product, Slot left) {
  if (!weights.ones) {
    return {};
  }
  product.panels = weights.ones_panels;
  product.output_stride = 1;
  const std::int64_t rows = std::ssize(product.row_starts);
  const Slot sums = scheduler.scratch(weights.groups * rows);
  scheduler.add([=, &weights,
                 zeros = std::vector<float>(product.panels.padded_columns())](const Frame& frame) {
    const auto operands = [&](std::int64_t group) {
      return Product::Operands{frame.floats(left) + group * weights.padded_channels /
                                                        product.panels.routines.left_per_word,
                               weights.ones.values<float>().data(), zeros.data(), nullptr,
                               frame.floats(sums) + group * rows};
    };
    product.run_batch(weights.groups, operands, frame.context);
  });
  return sums;
}

/// Has `add_steps` add those of the product, given the ending that suits the request's shapes.
void schedule_ending(Scheduler& scheduler, const QuantisedProduct& quantised, Layout layout,
                     const std::function<void(const Int8Ending&)>& add_steps) {
  const std::optional<QuantisedProduct::Sum>& sum = quantised.sum;
  if (sum && scheduler.shape(sum->addend) == scheduler.shape(quantised.epilogue.output)) {
    const Slot addend = scheduler.read(sum->addend, layout);
    const Slot output =
        scheduler.write(scheduler.operation(sum->operations.back()).outputs[0], layout);
    add_steps({scheduler, quantised, {output, {}, quantised.epilogue.activation}, addend});
    return;
  }
  schedule_with_epilogue(scheduler, quantised.epilogue, layout, [&](EpilogueTarget target) {
    add_steps({scheduler, quantised, target});
  });
  if (sum) {
    schedule_byte_pointwise(
        scheduler,
        {BinaryKind::Add,
         {{{quantised.epilogue.output, Quantisation{sum->own_scale, quantised.output_levels.zero,
                                                    quantised.output_levels.is_signed}},
           {sum->addend, sum->addend_levels}}},
         {.bounds = sum->bounds},
         {scheduler.operation(sum->operations.back()).outputs[0], sum->levels}});
  }
}

/// The steps refer to `quantised` and `weights`, which the program keeps.
void schedule_dense(Scheduler& scheduler, const QuantisedProduct& quantised,
                    const Int8Weights& weights) {
  const Image image(scheduler, quantised);
  Shape padded = padded_shape(image.shape, image.window);
  padded[1] = weights.groups * weights.padded_channels;
  const Panels& panels = weights.panels;
  Slot left = padded_bytes(scheduler, image, weights, padded);
  const std::int64_t shift = left_shift(image.levels, weights);
  if (panels.routines.left_per_word == 2) {
    left = shifted_copy<std::int16_t>(scheduler, left, element_count(padded), shift);
  } else if (shift != 0 || scheduler.is_input(left)) {
    // A caller's bytes need not be aligned as words.
    left = shifted_copy<std::uint8_t>(scheduler, left, element_count(padded), shift);
  }
  const Product product = window_product(panels, weights.groups, padded[0], image.window,
                                         strides_of(Layout::ChannelsLast, padded));
  const Slot starts = starting_sums(scheduler, quantised, weights, image.levels);
  const Slot row_sums = row_sums_of(scheduler, weights, product, left);

  schedule_ending(scheduler, quantised, image.layout, [&](const Int8Ending& ending) {
    scheduler.add([=, &weights, &panels](const Frame& frame) {
      for (std::int64_t group = 0; group < weights.groups; ++group) {
        const std::int64_t first = group * panels.columns;
        const std::int32_t* const own_sums = row_sums ? frame.elements<std::int32_t>(row_sums) +
                                                            group * std::ssize(product.row_starts)
                                                      : nullptr;
        const Product::Finish finish = [&](Range rows, Range columns, float* piece,
                                           std::int64_t stride) {
          ending.finish(frame, rows, {first + columns.first, first + columns.last}, piece, stride,
                        own_sums, weights.zeros.data());
        };
        product.run(
            {frame.floats(left) + group * weights.padded_channels / panels.routines.left_per_word,
             &weights.packed.values<float>()[group * panels.floats()],
             frame.floats(starts) + group * panels.padded_columns(), nullptr,
             ending.sums() ? frame.floats(ending.sums()) + first : nullptr, &finish},
            frame.context);
      }
    });
  });
}

/// As `pack_depthwise`, with each tap less its zero point.
Tensor pack_centred(const QuantisedProduct& product, const Tensor& weights, Packing& packing) {
  Tensor centred = converted(weights, ElementType::Float32);
  const std::int64_t taps = centred.size() / product.filters;
  for (std::int64_t at = 0; at < centred.size(); ++at) {
    centred.values<float>()[at] -= static_cast<float>(product.weight_zeros[at / taps]);
  }
  return pack_depthwise(centred, {Reals(product.filters, 1), product.bias}, packing);
}

/// From bytes to bytes, with floats only in registers.
Step direct_depthwise_step(const Plane& plane, const Image& image, Slot input, const Tensor& packed,
                           const Int8Ending& ending, Slot output) {
  return [=, levels = image.levels, routines = depthwise_routines()](const Frame& frame) {
    const DepthwiseBytes bytes = ending.for_depthwise(frame, levels.in(frame));
    const float* const bias = packed.values<float>().data();
    const std::int64_t work =
        plane.x.output * plane.channels * (plane.y.kernel * plane.x.kernel / 6 + 1);
    parallel_for(frame.context, plane.images * plane.y.output, work, [&](auto first, auto last) {
      std::vector<TapLine> lines;
      for (std::int64_t row = first; row < last; ++row, lines.clear()) {
        for (std::int64_t down = 0; down < plane.y.kernel; ++down) {
          if (const std::int64_t y = plane.y.source(row % plane.y.output, down);
              plane.y.is_inside(y)) {
            lines.push_back({frame.bytes(input) + (row / plane.y.output * plane.y.input + y) *
                                                      plane.x.input * plane.channels,
                             bias + (1 + down * plane.x.kernel) * plane.channels});
          }
        }
        routines.convolve({lines,
                           plane.x,
                           plane.channels,
                           bias,
                           {},
                           frame.bytes(output) + row * plane.x.output * plane.channels,
                           &bytes});
      }
    });
  };
}

void schedule_depthwise(Scheduler& scheduler, const QuantisedProduct& quantised,
                        const Tensor& packed) {
  const Image image(scheduler, quantised);
  const Plane plane(image.shape, image.window);
  const Slot input = scheduler.read(image.operand, image.layout);
  schedule_with_epilogue(scheduler, quantised.epilogue, image.layout, [&](EpilogueTarget target) {
    const Int8Ending ending(scheduler, quantised, target);
    if (ending.is_direct()) {
      scheduler.add(direct_depthwise_step(plane, image, input, packed, ending, target.output));
      return;
    }
    const std::int64_t count = element_count(image.shape);
    const Slot floats = scheduler.scratch(count);
    scheduler.add(dequantise_step(image.levels, input, floats, count));
    const Slot all_sums =
        ending.sums()
            ? ending.sums()
            : scheduler.scratch(element_count(scheduler.shape(quantised.epilogue.output)));
    RowStep step = depthwise_rows(plane, floats, packed, {.output = all_sums});
    step.make_row = [=, convolve = step.make_row](const Frame& frame, const Rows& rows,
                                                  std::int64_t row, float* sums) {
      convolve(frame, rows, row, sums);
      std::transform(sums, sums + plane.x.output * plane.channels, sums, [](float sum) {
        return std::bit_cast<float>(static_cast<std::int32_t>(sum));
      });
      ending.finish(frame, {row * plane.x.output, (row + 1) * plane.x.output}, {0, plane.channels},
                    sums, plane.channels);
    };
    // The ending finds its rows in the whole output, so this step joins no chain.
    scheduler.add(chain_step({std::move(step)}, {}));
  });
}

}  // namespace

std::optional<Match> match_int8(const GraphView& view, OperationIndex head) {
  const std::optional<QuantisedProduct> found = match_quantised_product(view, head);
  if (!found) {
    return std::nullopt;
  }
  const auto build = [product = *found, &graph = view.graph(), head](Packing& packing) -> Kernel {
    const Tensor& weights = *graph.constant(product.weights);
    const Attributes& attributes = graph.operations[head].attributes;
    if (product.is_depthwise) {
      return [product, packed = pack_centred(product, weights, packing)](Scheduler& scheduler) {
        schedule_depthwise(scheduler, product, packed);
      };
    }
    const std::int64_t groups = product.is_convolution ? attributes.integer("group", 1) : 1;
    return [product, packed = Int8Weights(product, weights, groups, packing)](
               Scheduler& scheduler) { schedule_dense(scheduler, product, packed); };
  };
  Match match{found->epilogue.operations, build, found->weights};
  if (found->sum) {
    std::ranges::copy(found->sum->operations, std::back_inserter(match.operations));
    std::ranges::sort(match.operations);
  }
  return match;
}

}  // namespace stagewise::cpu
