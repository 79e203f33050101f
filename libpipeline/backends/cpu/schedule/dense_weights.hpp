#pragma once

#include "libpipeline/backends/cpu/schedule/product.hpp"

namespace stagewise::cpu {

/// The constant right factors of some products of one shape, each with a bias. Copies share them.
class DenseWeights {
 public:
  /// The floats of one of them: its panels, and then its bias.
  static std::int64_t floats_for(const Panels& panels) {
    return panels.floats() + panels.padded_columns();
  }

  /// `packed` has one after another. They may be changed in it, to multiply in pairs.
  DenseWeights(const Panels& panels, Tensor packed)
      : panels_(panels),
        packed_(std::move(packed)),
        first_(packed_.values<float>().data()),
        pairings_(panels, first_, packed_.size() / floats_for(panels), floats_for(panels)) {}

  const Panels& panels() const { return panels_; }

  Product::Operands operands(std::int64_t matrix, const float* left, const float* residual,
                             float* output) const {
    const float* const own = first_ + matrix * floats_for(panels_);
    return {left, own, own + panels_.floats(), residual, output, nullptr, pairings_[matrix]};
  }

 private:
  Panels panels_;
  Tensor packed_;
  float* first_;
  Pairings pairings_;
};

}  // namespace stagewise::cpu
