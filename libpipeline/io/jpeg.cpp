#include <array>
#include <cstdio>  // libjpeg's header needs it first.

#include <jpeglib.h>

#include <jerror.h>

#include "graph/base/error.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {
namespace {

[[noreturn]] void on_error(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  fail("cannot decode the JPEG image: {}", message.data());
}

/// For lost data libjpeg only warns, and paints the rest of the picture grey.
void on_message(j_common_ptr decoder, int /*level*/) {
  const int code = decoder->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    on_error(decoder);
  }
}

/// A decoder that has read the header, with the APP1 segments in which metadata is kept.
struct JpegReader {
  explicit JpegReader(Bytes bytes) {
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    jpeg_create_decompress(&decoder);
    jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&decoder, TRUE);
  }

  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> at_exit{
      &decoder, jpeg_destroy_decompress};
};

/// What follows the signature in the first segment that starts with it.
std::string segment_of(const jpeg_decompress_struct& decoder, std::string_view signature) {
  for (auto* marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(signature)) {
      return std::string(data.substr(signature.size()));
    }
  }
  return "";
}

/// JPEG files hold CMYK inverted, as Adobe's programs write it.
Tensor to_rgb(const Tensor& inks) {
  Tensor pixels = allocate_pixels(inks.shape()[0], inks.shape()[1], 3);
  const std::uint8_t* source = inks.values<std::uint8_t>().data();
  std::uint8_t* target = pixels.values<std::uint8_t>().data();
  for (std::int64_t pixel = 0; pixel < pixels.size() / 3; ++pixel, source += 4) {
    for (int channel = 0; channel < 3; ++channel) {
      *target++ = static_cast<std::uint8_t>((source[channel] * source[3] + 127) / 255);
    }
  }
  return pixels;
}

}  // namespace

std::int64_t jpeg_pixel_count(Bytes bytes) {
  const JpegReader reader(bytes);
  return std::int64_t{reader.decoder.image_width} * reader.decoder.image_height;
}

StoredImage decode_jpeg(Bytes bytes) {
  JpegReader reader(bytes);
  jpeg_decompress_struct& decoder = reader.decoder;
  const bool is_cmyk = decoder.num_components == 4;
  const std::int64_t channels = is_cmyk ? 4 : 3;
  decoder.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
  Tensor pixels = allocate_pixels(decoder.image_height, decoder.image_width, channels);
  jpeg_start_decompress(&decoder);
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW row = pixels.values<std::uint8_t>().data() +
                   channels * decoder.output_width * decoder.output_scanline;
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  return {is_cmyk ? to_rgb(pixels) : pixels, segment_of(decoder, exif_signature),
          segment_of(decoder, "http://ns.adobe.com/xap/1.0/")};
}

}  // namespace stagewise::io
