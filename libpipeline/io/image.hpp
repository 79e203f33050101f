#pragma once

#include <stagewise/tensor.hpp>

#include "libpipeline/io/bytes.hpp"

namespace stagewise::io {

/// Whether the bytes start as a JPEG or a PNG file does.
bool is_image(Bytes bytes);

/// A JPEG or PNG file as uint8 RGB of shape [height, width, 3], turned upright as its EXIF data
/// says. Transparency is dropped.
Tensor decode_image(Bytes bytes);

}  // namespace stagewise::io
