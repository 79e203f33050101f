#pragma once

#include <mutex>

#include "graph/ops/window.hpp"
#include "libpipeline/backends/cpu/kernels/pointwise.hpp"
#include "libpipeline/backends/cpu/schedule/panels.hpp"
#include "libpipeline/backends/cpu/simd/winograd.hpp"

namespace stagewise::cpu {

/// A dense 3 x 3 convolution of stride 1 by Winograd's algorithm, which takes up to four times
/// fewer multiplications and as many times more weights.
class Winograd {
 public:
  /// `packed` has the direct algorithm's float32 panels, in the order (tap, channel), and its bias.
  /// Tiles of 2 x 2 multiply by `narrow` if that has a dot product. Larger ones would magnify its
  /// rounding too much.
  Winograd(const Panels& panels, Tensor packed, const TileRoutines& narrow)
      : panels_(panels), packed_(std::move(packed)), narrow_(narrow) {}

  /// Whether it suits the attributes and the weights of that `Conv`.
  static bool can_take(const Call& call);

  /// The side of the tiles that is fastest, or 0 if the direct algorithm is, which does `speed`
  /// times the multiplications of float32 in the same time.
  static std::int64_t best_side(const Window& window, std::int64_t images, std::int64_t channels,
                                std::int64_t filters, std::int64_t speed);

  /// Transforms the weights for that side, unless it has already. Any thread may call it.
  const Tensor& prepare(std::int64_t side) const;

  Step step(std::int64_t side, const Window& window, std::int64_t images, Slot input,
            const EpilogueTarget& target) const;

  const TileRoutines& routines_for(std::int64_t side) const {
    return side == 2 && narrow_.left_per_word > 1 ? narrow_ : panels_.routines;
  }

 private:
  Panels panels_;
  Tensor packed_;
  TileRoutines narrow_;
  WinogradForms forms_ = winograd_forms();
  mutable std::mutex mutex_;
  mutable std::array<Tensor, 2> transformed_;
};

}  // namespace stagewise::cpu
