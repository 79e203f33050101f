#include <webp/decode.h>
#include <webp/demux.h>

#include "graph/base/error.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {
namespace {

[[noreturn]] void refuse_webp() {
  fail("cannot decode the WebP image: the file is truncated or damaged");
}

WebPData webp_data(Bytes bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

/// Empty if the file has no chunk of that name.
std::string webp_chunk(const WebPDemuxer* file, const char* name) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(file, name, 1, &found) == 0) {
    return "";
  }
  std::string contents(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return contents;
}

/// Height and width.
Shape webp_size(Bytes bytes) {
  int width = 0;
  int height = 0;
  if (WebPGetInfo(webp_data(bytes).bytes, bytes.size(), &width, &height) == 0) {
    refuse_webp();
  }
  return {height, width};
}

}  // namespace

std::int64_t webp_pixel_count(Bytes bytes) {
  const Shape size = webp_size(bytes);
  return size[0] * size[1];
}

// The decoder of animations takes a still picture for an animation of one frame.
StoredImage decode_webp(Bytes bytes) {
  const Shape size = webp_size(bytes);
  StoredImage image{allocate_pixels(size[0], size[1], 3)};
  const WebPData data = webp_data(bytes);
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  std::uint8_t* rgba = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      size != Shape{canvas.canvas_height, canvas.canvas_width} ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0) {
    refuse_webp();
  }
  const std::span<std::uint8_t> rgb = image.pixels.values<std::uint8_t>();
  for (std::size_t pixel = 0; pixel < rgb.size() / 3; ++pixel) {
    std::copy_n(rgba + 4 * pixel, 3, &rgb[3 * pixel]);
  }
  const WebPDemuxer* const file = WebPAnimDecoderGetDemuxer(decoder.get());
  image.exif = webp_chunk(file, "EXIF");
  image.exif.erase(0, image.exif.starts_with(exif_signature) ? exif_signature.size() : 0);
  image.xmp = webp_chunk(file, "XMP ");
  return image;
}

}  // namespace stagewise::io
