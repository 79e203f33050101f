#include "libpipeline/io/frame.hpp"

#include <algorithm>
#include <sstream>

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {

std::optional<FrameHeader> FrameHeader::parse(Bytes bytes) {
  const std::string_view start = as_text(bytes).substr(0, longest);
  if (!start.starts_with("P6\n")) {
    return std::nullopt;
  }
  int width = 0;
  int height = 0;
  std::istringstream(std::string(start.substr(3))) >> width >> height;
  const FrameHeader header{height, width};
  return width > 0 && height > 0 && start.starts_with(header.text()) ? std::optional(header)
                                                                     : std::nullopt;
}

std::string FrameHeader::text() const {
  return fmt::format("P6\n{} {}\n255\n", width, height);
}

Tensor encode_frame(const Tensor& pixels) {
  const std::string header = FrameHeader{pixels.shape()[0], pixels.shape()[1]}.text();
  Tensor file = allocate_tensor(ElementType::UInt8, {std::ssize(header) + pixels.size()});
  std::ranges::copy(std::as_bytes(std::span(header)), file.bytes().begin());
  std::ranges::copy(pixels.bytes(), file.bytes().subspan(header.size()).begin());
  return file;
}

std::int64_t frame_pixel_count(Bytes bytes) {
  const FrameHeader header = FrameHeader::parse(bytes).value_or(FrameHeader());
  return header.height * header.width;
}

StoredImage decode_frame(Bytes bytes) {
  const FrameHeader header = FrameHeader::parse(bytes).value_or(FrameHeader());
  StoredImage image{allocate_pixels(header.height, header.width, 3)};
  const Bytes pixels = bytes.subspan(header.text().size());
  if (std::ssize(pixels) < image.pixels.size()) {
    fail("cannot decode the PPM image: the file is truncated");
  }
  std::ranges::copy(pixels.first(image.pixels.size()), image.pixels.bytes().begin());
  return image;
}

}  // namespace stagewise::io
