#pragma once

#include <stagewise/tensor.hpp>

#include "libpipeline/io/bytes.hpp"

/// Reading pictures.
namespace stagewise::io {

/// Whether the bytes start as a JPEG or a PNG file does.
bool is_image(Bytes bytes);

/// A JPEG or PNG file as uint8 RGB of shape [height, width, 3], turned upright as its EXIF data
/// says, or else its XMP data. Transparency is dropped.
Tensor decode_image(Bytes bytes);

/// The size of that tensor, from the file's header alone.
std::int64_t decoded_image_bytes(Bytes bytes);

}  // namespace stagewise::io
