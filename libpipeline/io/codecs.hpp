#pragma once

#include <string>

#include <stagewise/tensor.hpp>

#include "libpipeline/io/bytes.hpp"

/// The decoders behind `image.hpp`, one for each format.
namespace stagewise::io {

/// A picture as it is stored.
struct StoredImage {
  /// uint8 RGB, [height, width, 3].
  Tensor pixels;
  /// The EXIF block from its TIFF header on; empty if there is none.
  std::string exif;
  /// The XMP packet, which is XML; empty if there is none.
  std::string xmp;
  /// As in EXIF, for a format that says so itself; or 0.
  int orientation = 0;
};

/// What a JPEG puts before the TIFF header.
inline constexpr std::string_view exif_signature{"Exif\0\0", 6};

StoredImage decode_jpeg(Bytes bytes);
StoredImage decode_png(Bytes bytes);
StoredImage decode_webp(Bytes bytes);
StoredImage decode_bmp(Bytes bytes);
StoredImage decode_tiff(Bytes bytes);
StoredImage decode_gif(Bytes bytes);
StoredImage decode_frame(Bytes bytes);

/// Width times height, from the header alone.
std::int64_t jpeg_pixel_count(Bytes bytes);
std::int64_t png_pixel_count(Bytes bytes);
std::int64_t webp_pixel_count(Bytes bytes);
std::int64_t bmp_pixel_count(Bytes bytes);
std::int64_t tiff_pixel_count(Bytes bytes);
std::int64_t gif_pixel_count(Bytes bytes);
std::int64_t frame_pixel_count(Bytes bytes);

/// Throws past the limit on pixels.
Tensor allocate_pixels(std::int64_t height, std::int64_t width, std::int64_t channels);

}  // namespace stagewise::io
