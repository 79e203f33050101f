#include "libpipeline/backends/cpu/schedule/pairing.hpp"

namespace stagewise::cpu {
namespace {

/// A smaller matrix saves less on each row than it takes to stage it and to scale its results.
bool repays_staging(const Panels& panels) {
  return panels.depth >= 64 && panels.columns >= 96 && panels.depth * panels.columns >= 128 * 128;
}

std::optional<Pairing> pair_matrix(const Panels& panels, const PairPanels& matrix,
                                   const PairRoutines& routines) {
  const std::int64_t slices = ceil_divide(panels.depth, deepest_slice);
  const std::int64_t columns = panels.padded_columns();
  Pairing pairing{routines, round_up(ceil_divide(panels.depth, slices), slice_grain),
                  std::vector<float>(panels.depth), std::vector<float>(columns),
                  std::vector<float>(slices * columns)};
  if (!routines.balance(matrix, pairing.scales.data(), pairing.factors.data())) {
    return std::nullopt;
  }
  for (std::int64_t slice = 0; slice < slices; ++slice) {
    const std::int64_t first = slice * pairing.slice_depth;
    routines.regroup(matrix, first, std::min(pairing.slice_depth, panels.depth - first),
                     &pairing.corrections[slice * columns]);
  }
  return pairing;
}

}  // namespace

Pairings::Pairings(const Panels& panels, float* first, std::int64_t count, std::int64_t stride) {
  const PairRoutines routines = pair_routines();
  if (routines.rows == 0 || panels.routines.weights_per_word > 1 || !repays_staging(panels)) {
    return;
  }
  std::vector<std::optional<Pairing>> all;
  all.reserve(count);
  for (std::int64_t matrix = 0; matrix < count; ++matrix, first += stride) {
    all.push_back(pair_matrix(panels, {first, panels.depth, panels.columns}, routines));
  }
  all_ = std::make_shared<const decltype(all)>(std::move(all));
}

const Pairing* Pairings::operator[](std::int64_t matrix) const {
  if (!all_) {
    return nullptr;
  }
  const std::optional<Pairing>& own = (*all_)[matrix];
  return own ? &*own : nullptr;
}

}  // namespace stagewise::cpu
