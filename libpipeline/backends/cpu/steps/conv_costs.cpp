#include "libpipeline/backends/cpu/steps/conv_costs.hpp"

namespace stagewise::cpu {
namespace {

// Costs are in multiplications of float32.

/// Fetching a weight from main memory takes as long as multiplying it with this many rows.
constexpr double rows_per_fetch = 12;
/// For one float.
constexpr double transform_cost = 6;
constexpr double share_cost = 24;
/// For each row of a product: to start and finish it, and to go to another segment.
constexpr double row_cost = 128;
constexpr double segment_cost = 32;
/// Another algorithm must beat the direct one by a margin, since it takes more memory.
constexpr double margin = 0.85;

double cost_of_products(std::int64_t count, const Panels& panels, double rows,
                        std::int64_t segments = 1) {
  const double multiplies = static_cast<double>(panels.depth * panels.padded_columns()) /
                            static_cast<double>(panels.routines.left_per_word);
  return static_cast<double>(count) *
         (multiplies * std::max(rows, rows_per_fetch) +
          rows * (row_cost + static_cast<double>(segments - 1) * segment_cost));
}

double direct_cost(const Window& window, std::int64_t images, const Filters& filters) {
  auto pixels = static_cast<double>(images);
  for (const WindowAxis& axis : window) {
    pixels *= static_cast<double>(axis.output);
  }
  return cost_of_products(filters.groups, filters.panels, pixels,
                          filters.groups > 1 ? filters.taps() : 1);
}

double cost_of(const WinogradPlan& plan) {
  auto tiles = static_cast<double>(plan.images);
  for (const TiledAxis& axis : plan.axes) {
    tiles *= static_cast<double>(axis.tiles());
  }
  // A narrow product must make up for its rounding, too.
  const double products = cost_of_products(plan.blocks, plan.panels, tiles) /
                          (plan.panels.routines.left_per_word > 1 ? 0.9 : 1);
  const auto transformed = static_cast<double>(plan.pieces() * plan.channels + plan.filters);
  return static_cast<double>(plan.form.points()) *
         (products + tiles * transformed * transform_cost);
}

}  // namespace

std::optional<WinogradPlan> best_winograd_plan(const Window& window, std::int64_t images,
                                               const Filters& filters) {
  double least = margin * direct_cost(window, images, filters);
  std::optional<WinogradPlan> best;
  for (const WinogradForm& form : winograd_forms()) {
    const auto plan = WinogradPlan::of(form, window, images, filters);
    if (plan && cost_of(*plan) < least) {
      least = cost_of(*plan);
      best = plan;
    }
  }
  return best;
}

bool is_faster_by_taps(const Window& window, std::int64_t images, const Filters& filters,
                       const std::optional<WinogradPlan>& plan) {
  // Summed over the taps that are ever inside the input.
  auto rows = static_cast<double>(images);
  std::int64_t taps = 1;
  for (const WindowAxis& axis : window) {
    Integers counts;
    for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
      counts.push_back(axis.outputs_before(tap, axis.input) - axis.outputs_before(tap, 0));
    }
    rows *= sum_of<double>(counts, [](std::int64_t count) { return static_cast<double>(count); });
    taps *= axis.kernel - std::ranges::count(counts, 0);
  }
  const Panels one{filters.channels, filters.panels.columns, filters.panels.routines};
  const double cost = cost_of_products(taps, one, rows / std::max(static_cast<double>(taps), 1.0)) +
                      rows * static_cast<double>(one.columns) * share_cost;
  return filters.groups == 1 && filters.taps() > 1 &&
         cost < (plan ? cost_of(*plan) : margin * direct_cost(window, images, filters));
}

}  // namespace stagewise::cpu
