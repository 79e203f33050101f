#include "libpipeline/io/image.hpp"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <optional>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/io/codecs.hpp"
#include "libpipeline/io/frame.hpp"

namespace stagewise::io {
namespace {

struct Codec {
  StoredImage (*decode)(Bytes);
  std::int64_t (*pixel_count)(Bytes);
};

/// Its signature is only two letters, so the size of its header must be one that is known too.
bool is_bmp(std::string_view start) {
  constexpr std::array<char, 7> header_sizes{12, 40, 52, 56, 64, 108, 124};
  return start.starts_with("BM") && start.size() >= 18 &&
         std::ranges::count(header_sizes, start[14]) > 0 &&
         start.substr(15, 3) == std::string(3, '\0');
}

std::optional<Codec> find_codec(Bytes bytes) {
  using namespace std::string_view_literals;
  const std::string_view text = as_text(bytes);
  const auto starts = [&](auto... signatures) { return (text.starts_with(signatures) || ...); };
  if (starts("\xff\xd8\xff")) {
    return Codec{decode_jpeg, jpeg_pixel_count};
  }
  if (starts("\x89PNG")) {
    return Codec{decode_png, png_pixel_count};
  }
  if (starts("RIFF") && text.size() >= 12 && text.substr(8, 4) == "WEBP") {
    return Codec{decode_webp, webp_pixel_count};
  }
  if (starts("II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv)) {
    return Codec{decode_tiff, tiff_pixel_count};
  }
  if (starts("GIF87a", "GIF89a")) {
    return Codec{decode_gif, gif_pixel_count};
  }
  if (is_bmp(text)) {
    return Codec{decode_bmp, bmp_pixel_count};
  }
  if (FrameHeader::parse(bytes)) {
    return Codec{decode_frame, frame_pixel_count};
  }
  return std::nullopt;
}

Codec codec_of(Bytes bytes) {
  const std::optional<Codec> codec = find_codec(bytes);
  if (!codec) {
    fail("it is not a JPEG or PNG file, nor WebP, BMP, TIFF or GIF");
  }
  return *codec;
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
  return find_codec(bytes).has_value();
}

Tensor decode_image(Bytes bytes) {
  const StoredImage image = codec_of(bytes).decode(bytes);
  return turned_upright(image.pixels,
                        image.orientation != 0
                            ? image.orientation
                            : exif_orientation(image.exif).value_or(xmp_orientation(image.xmp)));
}

std::int64_t decoded_image_bytes(Bytes bytes) {
  // One that is past the limit is refused, and a header may claim enough to overflow.
  return 3 * std::min(codec_of(bytes).pixel_count(bytes), limits::image_pixels);
}

}  // namespace stagewise::io
