#include "libpipeline/backends/cpu/kernels/int8_ending.hpp"

namespace stagewise::cpu {

Int8Ending::Int8Ending(Scheduler& scheduler, const QuantisedProduct& product,
                       const EpilogueTarget& target, Slot addend)
    : filters_(product.filters), target_(target), addend_(addend) {
  if (product.result == QuantisedProduct::Result::Sums) {
    return;
  }
  if (product.result == QuantisedProduct::Result::Bytes) {
    bytes_ = product.output_levels;
    range_ = StepRange::of(*bytes_, target.activation.bounds);
  }
  if (addend) {
    const QuantisedProduct::Sum& sum = *product.sum;
    residual_ = {nullptr, sum.addend_levels, sum.own_scale / sum.levels.scale,
                 StepRange::of(sum.levels, sum.bounds)};
    residual_.levels.scale /= sum.levels.scale;
  }
  const auto constant = [&, unit = is_direct() ? bytes_->scale : 1](const Reals& numbers) {
    return scheduler.constant(
        Tensor::of({filters_}, mapped<float>(numbers, [&](double real) { return real / unit; })));
  };
  scales_ = constant(product.epilogue.affine.scale);
  shifts_ = constant(product.epilogue.affine.shift);
  if (product.scale) {
    const Slot fixed = std::exchange(scales_, scheduler.scratch(filters_));
    scheduler.add([fixed, given = scheduler.read(product.scale, Layout::RowMajor),
                   repeats = element_count(scheduler.shape(product.scale)) == 1, scales = scales_,
                   count = filters_, routines = pointwise_](const Frame& frame) {
      routines.combine(BinaryKind::Mul, {frame.floats(fixed), false},
                       {frame.floats(given), repeats}, frame.floats(scales), count);
    });
  }
}

void Int8Ending::finish(const Frame& frame, Range rows, Range filters, float* piece,
                        std::int64_t stride, const std::int32_t* row_sums,
                        const std::int32_t* zeros) const {
  const auto from_first = [&](Slot slot) {
    return slot ? frame.floats(slot) + filters.first : nullptr;
  };
  ScaledSums how{zeros != nullptr ? zeros + filters.first : nullptr, 0, from_first(scales_),
                 from_first(shifts_)};
  if (is_direct()) {
    const std::int64_t corner = rows.first * filters_ + filters.first;
    Requantising all{piece,
                     stride,
                     rows.size(),
                     filters.size(),
                     row_sums != nullptr ? row_sums + rows.first : nullptr,
                     how.zeros,
                     how.scales,
                     how.shifts,
                     range_,
                     residual_,
                     frame.elements<std::uint8_t>(target_.output) + corner,
                     filters_};
    all.residual.bytes = addend_ ? frame.elements<std::uint8_t>(addend_) + corner : nullptr;
    narrowing_.requantise(all);
    return;
  }
  for (std::int64_t row = rows.first; row < rows.last; ++row) {
    float* const line = piece + (row - rows.first) * stride;
    how.row_sum = row_sums != nullptr ? row_sums[row] : 0;
    narrowing_.scale_sums(how, line, filters.size());
    if (target_.residual) {
      pointwise_.combine(BinaryKind::Add, {line, false},
                         {from_first(target_.residual) + row * filters_, false}, line,
                         filters.size());
    }
    if (target_.activation != Activation()) {
      pointwise_.activate(target_.activation, line, line, filters.size());
    }
    if (bytes_) {
      narrowing_.quantise(
          *bytes_, line,
          frame.elements<std::uint8_t>(target_.output) + row * filters_ + filters.first,
          filters.size());
    }
  }
}

}  // namespace stagewise::cpu
