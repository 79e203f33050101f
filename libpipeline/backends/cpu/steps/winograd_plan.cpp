#include "libpipeline/backends/cpu/steps/winograd_plan.hpp"

#include <fmt/format.h>

#include <ranges>

namespace stagewise::cpu {
namespace {

/// The transforms take whole vectors of channels and of filters.
constexpr std::int64_t least_winograd_channels = 16;

/// With the last axes that can be tiled at the end; none if there are too few of those.
std::optional<std::array<TiledAxis, 3>> tiled_axes(const Window& window, const WinogradForm& form) {
  std::array<TiledAxis, 3> axes;
  TiledAxis next{.input_stride = 1, .output_stride = 1, .tap_stride = 1};
  Shape sides = form.rows > 1 ? Shape{form.rows, form.columns} : Shape{form.columns};
  auto tiled = axes.rbegin();
  auto other = tiled + std::ssize(sides);
  for (const auto& along : window | std::views::reverse) {
    next.window = along;
    if (!sides.empty() && along.stride == 1 && along.kernel >= 3) {
      *tiled = next;
      (tiled++)->side = sides.back();
      sides.pop_back();
    } else if (other != axes.rend()) {
      *other++ = next;
    }
    next.input_stride *= along.input;
    next.output_stride *= along.output;
    next.tap_stride *= along.kernel;
  }
  return sides.empty() ? std::optional(axes) : std::nullopt;
}

std::int64_t groups_in_block(const Filters& filters) {
  std::int64_t count = filters.panels.routines.lanes / filters.panels.columns;
  while (count > 1 && filters.groups % count != 0) {
    --count;
  }
  return std::max<std::int64_t>(count, 1);
}

}  // namespace

std::optional<WinogradPlan> WinogradPlan::of(const WinogradForm& form, const Window& window,
                                             std::int64_t images, const Filters& filters) {
  const std::int64_t all_channels = filters.groups * filters.channels;
  const std::int64_t all_filters = filters.groups * filters.panels.columns;
  const auto axes = window.size() <= 3 ? tiled_axes(window, form) : std::nullopt;
  if (!axes || std::min(all_channels, all_filters) < least_winograd_channels) {
    return std::nullopt;
  }
  const std::int64_t together = groups_in_block(filters);
  WinogradPlan plan{form, *axes, images, all_channels, all_filters, filters.groups / together};
  // Larger tiles would magnify the rounding of bfloat16 too much.
  const bool is_narrow = form.columns == 2 && filters.panels.routines.left_per_word > 1;
  plan.panels = {plan.pieces() * together * filters.channels, together * filters.panels.columns,
                 is_narrow ? filters.panels.routines : tile_routines()};
  return plan;
}

std::string WinogradPlan::name() const {
  return fmt::format("winograd_{}x{}{}", form.rows, form.columns,
                     panels.routines.left_per_word > 1 ? "_bf16" : "");
}

}  // namespace stagewise::cpu
