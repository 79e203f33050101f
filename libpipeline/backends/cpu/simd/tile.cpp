#include "libpipeline/backends/cpu/simd/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/tile.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

TileRoutines routines() {
  return routines_of<FloatDot>();
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(tile_routines)
