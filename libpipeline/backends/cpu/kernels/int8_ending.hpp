#pragma once

#include "libpipeline/backends/cpu/kernels/pointwise.hpp"
#include "libpipeline/backends/cpu/kernels/quantise.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"
#include "libpipeline/backends/fusion/quantised.hpp"

namespace stagewise::cpu {

/// Takes the int32 sums of a quantised product, [rows, filters], to its output.
class Int8Ending {
 public:
  /// It adds the step that works out each run's scales.
  Int8Ending(Scheduler& scheduler, const QuantisedProduct& product, const EpilogueTarget& target);

  /// Where the product leaves them.
  Slot sums() const { return sums_; }

  /// For a piece of them. Unless `row_sums` is null, each first loses `row_sums[row] *
  /// zeros[filter]`.
  void finish(const Frame& frame, Range rows, Range filters, const std::int32_t* row_sums = nullptr,
              const std::int32_t* zeros = nullptr) const;

 private:
  std::int64_t filters_;
  EpilogueTarget target_;
  Slot sums_;
  /// Absent if the sums are the result.
  Slot scales_;
  Slot shifts_;
  /// For a result in bytes.
  std::optional<QuantisationSlots> bytes_;
  NarrowingRoutines narrowing_ = narrowing_routines();
  PointwiseRoutines pointwise_ = pointwise_routines();
};

}  // namespace stagewise::cpu
