#include <png.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "graph/base/error.hpp"
#include "graph/base/non_copyable.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {
namespace {

[[noreturn]] void on_error(png_structp /*png*/, png_const_charp message) {
  fail("cannot decode the PNG image: {}", message);
}

void read_next(png_structp png, png_bytep target, std::size_t count) {
  Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(png));
  if (count > rest.size()) {
    on_error(png, "the file is truncated");
  }
  std::copy_n(rest.begin(), count, reinterpret_cast<std::byte*>(target));
  rest = rest.subspan(count);
}

struct Decoder : NonCopyable {
  Decoder() = default;
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error,
                                           [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

/// `bytes` must outlive the decoder, and shrinks as it is read.
void read_header(const Decoder& decoder, Bytes& bytes) {
  if (decoder.info == nullptr) {
    throw std::bad_alloc();
  }
  png_set_read_fn(decoder.png, &bytes, read_next);
  png_read_info(decoder.png, decoder.info);
}

/// The text chunk with that keyword; empty if there is none.
std::string text_of(const Decoder& decoder, std::string_view keyword) {
  png_textp chunks = nullptr;
  const int count = png_get_text(decoder.png, decoder.info, &chunks, nullptr);
  for (const png_text& chunk : std::span(chunks, count)) {
    if (chunk.key == keyword && chunk.text != nullptr) {
      return chunk.text;
    }
  }
  return "";
}

/// ImageMagick keeps EXIF in a text chunk: a name, a length, and then lines of hex digits.
std::string exif_from_profile(const std::string& profile) {
  std::istringstream words(profile);
  std::string word;
  words >> word >> word;
  std::string block;
  while (words >> std::setw(2) >> word) {
    block += static_cast<char>(std::strtol(word.c_str(), nullptr, 16));
  }
  return block.substr(block.starts_with(exif_signature) ? exif_signature.size() : 0);
}

}  // namespace

std::int64_t png_pixel_count(Bytes bytes) {
  const Decoder decoder;
  read_header(decoder, bytes);
  return std::int64_t{png_get_image_width(decoder.png, decoder.info)} *
         png_get_image_height(decoder.png, decoder.info);
}

// Not through libpng's simplified interface, which applies gamma. Models are trained on the stored
// numbers.
StoredImage decode_png(Bytes bytes) {
  const Decoder decoder;
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  read_header(decoder, bytes);
  const std::int64_t height = png_get_image_height(png, info);
  const std::int64_t width = png_get_image_width(png, info);
  StoredImage image{allocate_pixels(height, width, 3)};

  png_set_expand(png);
  png_set_scale_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  std::vector<png_bytep> rows(height);
  for (std::int64_t row = 0; row < height; ++row) {
    rows[row] = image.pixels.values<std::uint8_t>().data() + row * width * 3;
  }
  png_read_image(png, rows.data());
  png_read_end(png, info);

  png_bytep exif = nullptr;
  png_uint_32 size = 0;
  if (png_get_eXIf_1(png, info, &size, &exif) != 0) {
    image.exif.assign(reinterpret_cast<const char*>(exif), size);
  } else {
    image.exif = exif_from_profile(text_of(decoder, "Raw profile type exif"));
  }
  image.xmp = text_of(decoder, "XML:com.adobe.xmp");
  return image;
}

}  // namespace stagewise::io
