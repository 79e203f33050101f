#pragma once

#include "libpipeline/backends/cpu/kernels/pointwise.hpp"
#include "libpipeline/backends/cpu/kernels/quantise.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"
#include "libpipeline/backends/cpu/simd/depthwise.hpp"
#include "libpipeline/backends/fusion/quantised.hpp"

namespace stagewise::cpu {

/// Takes the int32 sums of a quantised product, [rows, filters], to its output.
class Int8Ending {
 public:
  /// It adds the step that works out each run's scales. `addend` has the bytes for the product's
  /// `sum`, if the ending is to add them.
  Int8Ending(Scheduler& scheduler, const QuantisedProduct& product, const EpilogueTarget& target,
             Slot addend = {});

  /// Where the product leaves the sums; absent if they become bytes, and so need no memory.
  Slot sums() const { return bytes_ ? Slot() : target_.output; }

  /// For a piece of them, which it may overwrite. Unless `row_sums` is null, each first loses
  /// `row_sums[row] * zeros[filter]`.
  void finish(const Frame& frame, Range rows, Range filters, float* piece, std::int64_t stride,
              const std::int32_t* row_sums = nullptr, const std::int32_t* zeros = nullptr) const;

  /// Whether sums become bytes by a scale, a shift and bounds alone.
  bool is_direct() const { return bytes_ && target_.activation.kind == Activation::Kind::Clamp; }
  /// For a depthwise convolution, if so.
  DepthwiseBytes for_depthwise(const Frame& frame, const Quantisation& input) const {
    return {input, frame.floats(scales_), frame.floats(shifts_), range_};
  }

 private:
  std::int64_t filters_;
  EpilogueTarget target_;
  /// Absent if the sums are the result. They give steps if it `is_direct`, and otherwise reals.
  Slot scales_;
  Slot shifts_;
  /// For a result in bytes.
  std::optional<Quantisation> bytes_;
  StepRange range_{};
  Slot addend_;
  Requantising::Residual residual_;
  NarrowingRoutines narrowing_ = narrowing_routines();
  PointwiseRoutines pointwise_ = pointwise_routines();
};

}  // namespace stagewise::cpu
