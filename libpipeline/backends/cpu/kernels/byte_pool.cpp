// Max and average pooling from bytes to bytes, over one or two spatial axes, channels-last.

#include "graph/ops/pool.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/narrowing.hpp"
#include "libpipeline/backends/cpu/steps/plane.hpp"
#include "libpipeline/backends/fusion/quantised.hpp"

namespace stagewise::cpu {
namespace {

/// A larger window's sum might not fit int32.
constexpr std::int64_t most_byte_taps = 1 << 22;

struct BytePoolStep {
  void operator()(const Frame& frame) const {
    const std::int64_t work = plane.x.output * plane.channels *
                                  std::min(plane.y.kernel, plane.y.input) *
                                  std::min(plane.x.kernel, plane.x.input) / 8 +
                              1;
    parallel_for(frame.context, plane.images * plane.y.output, work, [&](auto first, auto last) {
      std::vector<const std::uint8_t*> taps;
      for (std::int64_t pixel = first * plane.x.output; pixel < last * plane.x.output;
           ++pixel, taps.clear()) {
        const std::int64_t row = pixel / plane.x.output;
        pool_pixel(frame.elements<std::uint8_t>(input) +
                       row / plane.y.output * plane.y.input * plane.x.input * plane.channels,
                   row % plane.y.output, pixel % plane.x.output, taps,
                   frame.elements<std::uint8_t>(output) + pixel * plane.channels);
      }
    });
  }

  void pool_pixel(const std::uint8_t* image, std::int64_t y, std::int64_t x,
                  std::vector<const std::uint8_t*>& taps, std::uint8_t* target) const {
    const std::int64_t bottom = plane.y.taps_before(y, plane.y.input);
    const std::int64_t right = plane.x.taps_before(x, plane.x.input);
    for (std::int64_t down = plane.y.taps_before(y, 0); down < bottom; ++down) {
      for (std::int64_t across = plane.x.taps_before(x, 0); across < right; ++across) {
        taps.push_back(image +
                       (plane.y.source(y, down) * plane.x.input + plane.x.source(x, across)) *
                           plane.channels);
      }
    }
    const std::int64_t count =
        counts_padding ? plane.y.padded_taps(y) * plane.x.padded_taps(x) : std::ssize(taps);
    routines.pool_bytes({taps, plane.channels, from,
                         averages ? static_cast<float>(std::max<std::int64_t>(count, 1)) : 0, to},
                        target);
  }

  Plane plane;
  Slot input;
  Slot output;
  Quantisation from;
  Quantisation to;
  bool averages;
  bool counts_padding;
  NarrowingRoutines routines = narrowing_routines();
};

Window window_of(const Call& pool) {
  if (!pool.operation().is("GlobalAveragePool")) {
    return pool_window(pool);
  }
  const std::int64_t pixels = element_count(Sizes(pool.shape(0)).subspan(2));
  return {{.input = pixels, .kernel = pixels}};
}

/// `operations` are the pool alone, or with its dequantiser and its quantiser.
Match pool_match(const std::vector<OperationIndex>& operations, const Quantisation& from,
                 const Quantisation& to) {
  return ready_match(operations, [=](Scheduler& scheduler) {
    const Call pool = scheduler.call(operations[operations.size() / 2]);
    const Window window = window_of(pool);
    const std::int64_t pixels = element_count(Sizes(pool.shape(0)).subspan(2));
    if (window.size() > 2 || pixels == 0 || pixels > most_byte_taps) {
      schedule_plain(scheduler, operations);
      return;
    }
    scheduler.add(BytePoolStep{
        {pool.shape(0), window},
        scheduler.read(scheduler.operation(operations.front()).inputs[0], Layout::ChannelsLast),
        scheduler.write(scheduler.operation(operations.back()).outputs[0], Layout::ChannelsLast),
        from,
        to,
        operations.size() > 1,
        pool.attributes().flag("count_include_pad")});
  });
}

}  // namespace

std::optional<Match> match_byte_pool(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  const Operation& operation = call.operation();
  if (operation.is("MaxPool") && is_byte(call.type(0)) && operation.outputs.size() == 1) {
    return pool_match({head}, {.is_signed = call.type(0) == ElementType::Int8}, {});
  }
  const std::optional<Requantiser> dequantiser = dequantiser_before(view, operation.outputs[0]);
  const OperationIndex pool =
      dequantiser ? view.sole_consumer(operation.outputs[0]) : OperationIndex();
  if (!pool || view.operation(pool).inputs.size() != 1 ||
      (!view.operation(pool).is("AveragePool") && !view.operation(pool).is("GlobalAveragePool"))) {
    return std::nullopt;
  }
  const std::optional<Requantiser> quantiser =
      quantiser_after(view, view.operation(pool).outputs[0]);
  return quantiser ? std::optional(pool_match({head, pool, quantiser->index}, dequantiser->levels,
                                              quantiser->levels))
                   : std::nullopt;
}

}  // namespace stagewise::cpu
