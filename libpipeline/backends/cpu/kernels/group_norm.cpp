// Instance and group normalisation, channels-last, with the affine step and the activation after
// it. One pass finds each channel's sums, and a second scales.

#include "libpipeline/backends/fusion/group_norm.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"
#include "libpipeline/backends/cpu/steps/channels.hpp"

namespace stagewise::cpu {
namespace {

/// Finds a scale and a shift for each channel of each image.
struct StatisticsStep {
  /// Floats add up runs of this many pixels, each about its own first one, and doubles the rest.
  static constexpr std::int64_t run_pixels = 64;
  /// Threads share out this many parts of an image, however many they are, so the sums stay the
  /// same.
  static constexpr std::int64_t parts = 8;

  void operator()(const Frame& frame) const {
    Reals sums(images * parts * 2 * channels);
    parallel_for(
        frame.context, images * parts, pixels * channels / parts, [&](auto first, auto last) {
          for (std::int64_t item = first; item < last; ++item) {
            const std::int64_t part = item % parts;
            add_up(frame.floats(input) + item / parts * pixels * channels, pixels * part / parts,
                   pixels * (part + 1) / parts, &sums[item * 2 * channels]);
          }
        });
    const std::int64_t size = channels / norm.groups;
    for (std::int64_t group = 0; group < images * norm.groups; ++group) {
      const std::int64_t image = group / norm.groups;
      const std::int64_t first = group % norm.groups * size;
      std::array<double, 2> means{};
      for (std::int64_t line = 0; line < 2 * parts; ++line) {
        const double* const own = &sums[(image * 2 * parts + line) * channels + first];
        means[line % 2] += std::reduce(own, own + size) / static_cast<double>(size * pixels);
      }
      const double inverse =
          1 / std::sqrt(std::max(means[1] - means[0] * means[0], 0.0) + norm.epsilon);
      for (std::int64_t channel = first; channel < first + size; ++channel) {
        const double scale = inverse * norm.affine.scale[channel];
        frame.floats(scales)[image * channels + channel] = static_cast<float>(scale);
        frame.floats(shifts)[image * channels + channel] =
            static_cast<float>(norm.affine.shift[channel] - means[0] * scale);
      }
    }
  }

  /// `sums` has a line for the values and one for their squares.
  void add_up(const float* image, std::int64_t first, std::int64_t last, double* sums) const {
    std::vector<float> deviations(2 * channels);
    for (; first < last; first += run_pixels) {
      const float* const centres = image + first * channels;
      const std::int64_t count = std::min(run_pixels, last - first);
      routines.sum_deviations(centres, {centres, deviations.data(), count, channels, channels});
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const double centre = centres[channel];
        const double total = deviations[channel] + static_cast<double>(count) * centre;
        sums[channel] += total;
        sums[channels + channel] +=
            deviations[channels + channel] + centre * (total + deviations[channel]);
      }
    }
  }

  const GroupNorm& norm;
  std::int64_t images;
  std::int64_t pixels;
  std::int64_t channels;
  Slot input;
  Slot scales;
  Slot shifts;
  ReductionRoutines routines = reduction_routines();
};

void schedule_group_norm(Scheduler& scheduler, const GroupNorm& norm) {
  const Shape& shape = scheduler.shape(norm.input);
  const OperandIndex output = scheduler.operation(norm.operations.back()).outputs[0];
  const std::int64_t channels = std::ssize(norm.affine.scale);
  const Shape& grouped = scheduler.shape(norm.grouped);
  if (shape.size() < 3 || shape[1] != channels || shape != scheduler.shape(output) ||
      shape != scheduler.shape(norm.ungrouped) || grouped[0] != shape[0]) {
    schedule_plain(scheduler, norm.operations);
    return;
  }
  const View scales{scheduler.scratch(shape[0] * channels), {channels, 1}};
  const View shifts{scheduler.scratch(shape[0] * channels), {channels, 1}};
  scheduler.add(StatisticsStep{norm, shape[0], AxisSplit(shape, 1).inner, channels,
                               scheduler.read(norm.input, Layout::ChannelsLast), scales.slot,
                               shifts.slot});
  schedule_channel_scaling(scheduler, norm.input, scales, shifts, output, norm.activation);
}

}  // namespace

std::optional<Match> match_group_norm(const GraphView& view, OperationIndex head) {
  const std::optional<GroupNorm> norm = find_group_norm(view, head);
  if (!norm) {
    return std::nullopt;
  }
  return ready_match(norm->operations,
                     [norm](Scheduler& scheduler) { schedule_group_norm(scheduler, *norm); });
}

}  // namespace stagewise::cpu
