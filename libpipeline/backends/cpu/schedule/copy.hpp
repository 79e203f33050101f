#pragma once

#include "libpipeline/backends/cpu/schedule/schedule.hpp"

/// Strided copies as steps of a schedule.
namespace stagewise::cpu {

/// A strided array within a slot, in elements.
struct View {
  Slot slot;
  Strides strides;
  std::int64_t offset = 0;
};

/// The step behind transposes, slices, concatenations and changes of layout.
Step copy_step(Sizes shape, ElementType type, const View& target, const View& source);

}  // namespace stagewise::cpu
