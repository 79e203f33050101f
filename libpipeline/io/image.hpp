#pragma once

#include <stagewise/tensor.hpp>

#include "libpipeline/io/bytes.hpp"

/// Reading pictures.
namespace stagewise::io {

/// Whether the bytes start as a JPEG, PNG, WebP, BMP, TIFF or GIF file does, or a frame of video.
bool is_image(Bytes bytes);

/// Such a file as uint8 RGB of shape [height, width, 3], turned upright as its EXIF data
/// says, or else its XMP data. Transparency is dropped. Of several frames or pages, it is the
/// first.
Tensor decode_image(Bytes bytes);

/// The size of that tensor, from the file's header alone.
std::int64_t decoded_image_bytes(Bytes bytes);

}  // namespace stagewise::io
