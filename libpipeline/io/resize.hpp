#pragma once

#include <stagewise/tensor.hpp>

/// Scaling pictures, for preprocessing.
namespace stagewise::io {

/// Where a picture's rows, or its columns, end up.
struct Side {
  double factor() const { return static_cast<double>(resized) / static_cast<double>(original); }

  std::int64_t original;
  std::int64_t resized;
  /// Of the first of them; negative where they are cropped.
  std::int64_t offset;
};

/// Draws RGB `picture` on `canvas`, bilinearly with antialiasing, and leaves the rest of that
/// alone. It is our own because stb's aborts the process for some pairs of sizes.
void draw_resized(const Tensor& picture, const Side& rows, const Side& columns, Tensor& canvas);

}  // namespace stagewise::io
