// Only stb's reader of BMP is compiled in, so there is no library to load.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include <stb/stb_image.h>

#include <algorithm>

#include "graph/base/error.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {
namespace {

constexpr std::size_t file_header_size = 14;

[[noreturn]] void refuse_bmp(std::string_view cause) {
  fail("cannot decode the BMP image: {}", cause);
}

std::string_view part_of(Bytes bytes, std::size_t start, std::size_t size) {
  if (start > bytes.size() || size > bytes.size() - start) {
    refuse_bmp("the file is truncated");
  }
  return as_text(bytes.subspan(start, size));
}

template <typename Number>
Number field_at(Bytes bytes, std::size_t start) {
  Number value{};
  part_of(bytes, start, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

struct BmpHeader {
  explicit BmpHeader(Bytes bytes)
      : pixels_start(field_at<std::uint32_t>(bytes, 10)),
        size(field_at<std::uint32_t>(bytes, 14)),
        width(is_os2() ? field_at<std::uint16_t>(bytes, 18) : field_at<std::int32_t>(bytes, 18)),
        height(is_os2() ? field_at<std::uint16_t>(bytes, 20) : field_at<std::int32_t>(bytes, 22)),
        bits(field_at<std::uint16_t>(bytes, is_os2() ? 24 : 28)),
        compression(is_os2() ? 0 : field_at<std::uint32_t>(bytes, 30)) {
    if (width <= 0 || height == 0 || pixels_start < file_header_size + size ||
        std::ranges::count(std::vector<std::int64_t>{1, 4, 8, 16, 24, 32}, bits) == 0) {
      refuse_bmp("its header is damaged");
    }
  }

  bool is_os2() const { return size == 12; }
  bool has_masks() const { return compression == 3; }

  std::size_t pixels_start;
  std::size_t size;
  std::int64_t width;
  /// Negative if the top row comes first.
  std::int64_t height;
  std::int64_t bits;
  std::int64_t compression;
};

/// The same picture under the one header that stb always reads rightly, and with a full palette.
/// stb misplaces the masks and palettes of some other headers, takes missing rows for black, and
/// leaves the colours past a short palette unset.
std::string with_plain_header(Bytes bytes, const BmpHeader& header) {
  constexpr std::int64_t plain_size = 40;
  std::string colours;
  if (header.has_masks()) {
    colours = part_of(bytes, file_header_size + plain_size, 12);
  } else if (header.bits <= 8) {
    const std::size_t entry = header.is_os2() ? 3 : 4;
    for (std::size_t start = file_header_size + header.size;
         start + entry <= header.pixels_start && colours.size() < 1024; start += entry) {
      (colours += part_of(bytes, start, 3)) += '\0';
    }
    colours.resize(1024);
  }
  std::string file = "BM";
  const std::int64_t start = std::ssize(colours) + plain_size + std::int64_t{file_header_size};
  for (const std::int64_t field : std::initializer_list<std::int64_t>{
           0, 0, start, plain_size, header.width, header.height, 1 | header.bits << 16,
           header.compression, 0, 0, 0, 0, 0}) {
    const auto word = static_cast<std::uint32_t>(field);
    file.append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  // Rows are padded to four bytes, but some programs leave the last one short.
  const std::int64_t row_bits = header.width * header.bits;
  const std::int64_t size =
      (std::abs(header.height) - 1) * ((row_bits + 31) / 32 * 4) + (row_bits + 7) / 8;
  return (file += colours) += part_of(bytes, header.pixels_start, size);
}

}  // namespace

std::int64_t bmp_pixel_count(Bytes bytes) {
  const BmpHeader header(bytes);
  return header.width * std::abs(header.height);
}

StoredImage decode_bmp(Bytes bytes) {
  const BmpHeader header(bytes);
  if (header.compression != 0 && (!header.has_masks() || header.bits < 16)) {
    refuse_bmp("it is compressed; save it without run-length encoding, or as a PNG");
  }
  StoredImage image{allocate_pixels(std::abs(header.height), header.width, 3)};
  const std::string file = with_plain_header(bytes, header);
  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> rgb(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                            static_cast<int>(file.size()), &width, &height, nullptr, 3),
      stbi_image_free);
  if (!rgb) {
    refuse_bmp(stbi_failure_reason());
  }
  std::copy_n(rgb.get(), image.pixels.size(), image.pixels.values<std::uint8_t>().data());
  return image;
}

}  // namespace stagewise::io
