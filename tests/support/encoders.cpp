#include "tests/support/encoders.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>

#include <jpeglib.h>
#include <png.h>

namespace stagewise::test {

std::string encode_jpeg(const Tensor& pixels, bool progressive, const std::string& exif) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&encoder);
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&encoder, &buffer, &size);
  const Shape& shape = pixels.shape();
  encoder.image_height = shape[0];
  encoder.image_width = shape[1];
  encoder.input_components = static_cast<int>(shape[2]);
  encoder.in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : shape[2] == 3 ? JCS_RGB : JCS_CMYK;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, 100, TRUE);
  encoder.comp_info[0].h_samp_factor = encoder.comp_info[0].v_samp_factor = 1;
  if (progressive) {
    jpeg_simple_progression(&encoder);
  }

  jpeg_start_compress(&encoder, TRUE);
  if (!exif.empty()) {
    jpeg_write_marker(&encoder, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()),
                      exif.size());
  }
  Tensor source = pixels;
  for (std::int64_t line = 0; line < shape[0]; ++line) {
    JSAMPROW row = source.values<std::uint8_t>().data() + line * shape[1] * shape[2];
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  std::string file(reinterpret_cast<const char*>(buffer), size);
  std::free(buffer);
  return file;
}

std::string encode_png(const Tensor& pixels, const Tensor& colours) {
  constexpr std::array<png_uint_32, 4> formats{PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                               PNG_FORMAT_RGBA};
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(pixels.shape()[1]),
                  .height = static_cast<png_uint_32>(pixels.shape()[0]),
                  .format = colours ? PNG_FORMAT_RGB_COLORMAP : formats.at(pixels.shape()[2] - 1),
                  .colormap_entries = static_cast<png_uint_32>(colours.size() / 3)};
  image.format |= pixels.type() == ElementType::UInt16 ? PNG_FORMAT_FLAG_LINEAR : 0;
  std::string file(pixels.bytes().size() * 2 + 2000, '\0');
  png_alloc_size_t size = file.size();
  png_image_write_to_memory(&image, file.data(), &size, 0, pixels.bytes().data(), 0,
                            colours.bytes().data());
  return file.substr(0, size);
}

}  // namespace stagewise::test
