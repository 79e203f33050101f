#include "libpipeline/io/image.hpp"

#include <libexif/exif-data.h>

#include <optional>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {
namespace {

bool is_jpeg(Bytes bytes) {
  return as_text(bytes).starts_with("\xff\xd8\xff");
}

/// From 1, which is upright, to 8; nothing if the block does not say.
std::optional<int> exif_orientation(const std::string& exif) {
  if (exif.empty()) {
    return std::nullopt;
  }
  const std::string block = std::string(exif_signature) + exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()),
      exif_data_unref);
  const ExifEntry* const entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) {
    return std::nullopt;
  }
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  const bool is_long = entry->format == EXIF_FORMAT_LONG && entry->size >= 4;
  const auto value =
      is_long ? exif_get_long(entry->data, order) : exif_get_short(entry->data, order);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

/// XMP may give it as an attribute or as an element.
int xmp_orientation(std::string_view xmp) {
  constexpr std::string_view name = "tiff:Orientation";
  const std::size_t start = xmp.find(name);
  const std::size_t value = start == std::string_view::npos
                                ? start
                                : xmp.find_first_not_of("=\"'> \t\r\n", start + name.size());
  return value != std::string_view::npos && xmp[value] >= '1' && xmp[value] <= '8'
             ? xmp[value] - '0'
             : 1;
}

Tensor turned_upright(const Tensor& pixels, int orientation) {
  if (orientation == 1) {
    return pixels;
  }
  Shape shape = pixels.shape();
  Strides strides = row_major_strides(shape);
  std::int64_t offset = 0;
  const auto reverse = [&](std::size_t axis) {
    offset += (shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  };
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
    reverse(0);
  }
  if (orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) {
    reverse(1);
  }
  if (orientation >= 5) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  Tensor upright = allocate_tensor(ElementType::UInt8, shape);
  gather_strided(pixels, offset, strides, upright);
  return upright;
}

}  // namespace

Tensor allocate_pixels(std::int64_t height, std::int64_t width, std::int64_t channels) {
  if (element_count(Shape{height, width}) > limits::image_pixels) {
    fail("the image has {} x {} pixels, and the limit is {} million", width, height,
         limits::image_pixels / 1'000'000);
  }
  return allocate_tensor(ElementType::UInt8, {height, width, channels});
}

bool is_image(Bytes bytes) {
  return is_jpeg(bytes) || as_text(bytes).starts_with("\x89PNG");
}

Tensor decode_image(Bytes bytes) {
  const StoredImage image = is_jpeg(bytes) ? decode_jpeg(bytes) : decode_png(bytes);
  return turned_upright(image.pixels,
                        exif_orientation(image.exif).value_or(xmp_orientation(image.xmp)));
}

std::int64_t decoded_image_bytes(Bytes bytes) {
  return 3 * (is_jpeg(bytes) ? jpeg_pixel_count(bytes) : png_pixel_count(bytes));
}

}  // namespace stagewise::io
