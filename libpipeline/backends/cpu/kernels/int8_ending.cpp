#include "libpipeline/backends/cpu/kernels/int8_ending.hpp"

namespace stagewise::cpu {

Int8Ending::Int8Ending(Scheduler& scheduler, const QuantisedProduct& product,
                       const EpilogueTarget& target)
    : filters_(product.filters), target_(target), sums_(target.output) {
  if (product.result == QuantisedProduct::Result::Sums) {
    return;
  }
  const auto constant = [&](const Reals& numbers) {
    return scheduler.constant(converted(Tensor::of({filters_}, numbers), ElementType::Float32));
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
  if (product.result == QuantisedProduct::Result::Bytes) {
    const OperandIndex output = product.epilogue.output;
    sums_ = scheduler.scratch(element_count(scheduler.shape(output)));
    bytes_.emplace(scheduler, scheduler.fact(output).type, OperandIndex(), product.output_zero);
  }
}

void Int8Ending::finish(const Frame& frame, Range rows, Range filters, const std::int32_t* row_sums,
                        const std::int32_t* zeros) const {
  const auto from_first = [&](Slot slot) {
    return slot ? frame.floats(slot) + filters.first : nullptr;
  };
  ScaledSums how{zeros != nullptr ? zeros + filters.first : nullptr, 0, from_first(scales_),
                 from_first(shifts_)};
  for (std::int64_t row = rows.first; row < rows.last; ++row) {
    float* const line = from_first(sums_) + row * filters_;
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
          bytes_->in(frame), line,
          frame.elements<std::uint8_t>(target_.output) + row * filters_ + filters.first,
          filters.size());
    }
  }
}

}  // namespace stagewise::cpu
