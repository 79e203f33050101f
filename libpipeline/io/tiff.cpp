#include <tiffio.h>

#include <array>

#include "graph/base/at_exit.hpp"
#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/base/non_copyable.hpp"
#include "libpipeline/io/byte_stream.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {
namespace {

/// A file that is open at its first page.
class TiffFile : NonCopyable {
 public:
  explicit TiffFile(Bytes bytes) : stream_{bytes} {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, &fault_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_warning, &fault_);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * limits::image_pixels);
    file_.reset(TIFFClientOpenExt(
        "the file", "r", &stream_,
        [](void* in, void* target, tmsize_t size) { return ByteStream::of(in).read(target, size); },
        [](void*, void*, tmsize_t) { return tmsize_t{-1}; },
        [](void* in, toff_t offset, int whence) -> toff_t {
          return ByteStream::of(in).seek(static_cast<std::int64_t>(offset), whence);
        },
        [](void*) { return 0; }, [](void* in) -> toff_t { return ByteStream::of(in).bytes.size(); },
        map, [](void*, void*, toff_t) {}, options.get()));
    if (!file_) {
      refuse(fault_);
    }
    fault_.clear();  // A bad tag that libtiff could do without.
  }

  TIFF* get() const { return file_.get(); }
  /// The first thing that has gone wrong since the file was opened; or empty.
  const std::string& fault() const { return fault_; }

  template <typename Number>
  Number field(std::uint32_t tag, Number fallback = 0) const {
    TIFFGetField(get(), tag, &fallback);
    return fallback;
  }

  [[noreturn]] static void refuse(std::string_view cause) {
    fail("cannot decode the TIFF image: {}",
         cause.empty() ? "the file is damaged" : printable(cause));
  }

 private:
  /// libtiff 4.5 refuses small uncompressed tiles in a file that is not mapped. It never writes
  /// here.
  static int map(void* in, void** start, toff_t* size) {
    *start = const_cast<std::byte*>(ByteStream::of(in).bytes.data());
    *size = ByteStream::of(in).bytes.size();
    return 1;
  }

  [[gnu::format(printf, 4, 0)]] static int note_error(TIFF* /*file*/, void* fault,
                                                      const char* /*module*/, const char* format,
                                                      va_list arguments) {
    if (auto& first = *static_cast<std::string*>(fault); first.empty()) {
      std::array<char, 256> message{};
      std::vsnprintf(message.data(), message.size(), format, arguments);
      first = message.data();
    }
    return 1;
  }

  /// For lost data these two decoders only warn, and make up the rest of the picture.
  [[gnu::format(printf, 4, 0)]] static int note_warning(TIFF* file, void* fault, const char* module,
                                                        const char* format, va_list arguments) {
    const std::string_view source = module != nullptr ? module : "";
    const bool is_loss = source == "JPEGLib" || source.starts_with("Fax");
    return is_loss ? note_error(file, fault, module, format, arguments) : 1;
  }

  ByteStream stream_;
  std::string fault_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> file_{nullptr, TIFFClose};
};

/// libtiff's conversion of any kind of pixel to RGBA.
struct TiffConversion : TIFFRGBAImage {
  /// libtiff's routines for grey and palettes take a pixel for one byte when they skip the part of
  /// a tile that lies outside the picture. Given one row at a time, they have nothing to skip.
  void put_row_by_row() {
    if (isContig != 0 &&
        (photometric <= PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_PALETTE) &&
        bitspersample >= 8) {
      put_rows = std::exchange(put.contig, put_each_row);
    }
  }

  static void put_each_row(TIFFRGBAImage* image, std::uint32_t* target, std::uint32_t left,
                           std::uint32_t top, std::uint32_t columns, std::uint32_t rows,
                           std::int32_t source_gap, std::int32_t target_gap,
                           unsigned char* source) {
    const std::int64_t pixel_bytes = image->samplesperpixel * image->bitspersample / 8;
    for (std::int64_t row = 0; row < rows; ++row) {
      static_cast<TiffConversion*>(image)->put_rows(
          image, target + row * (std::int64_t{columns} + target_gap), left, top + row, columns, 1,
          0, 0, source + row * (std::int64_t{columns} + source_gap) * pixel_bytes);
    }
  }

  tileContigRoutine put_rows = nullptr;
};

/// Keeps libtiff from multiplying the colours by alpha, by telling it that they are so already.
/// Returns whether they really are.
bool keep_stored_colours(const TiffFile& file) {
  std::uint16_t count = 0;
  std::uint16_t* stored = nullptr;
  if (TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &count, &stored) == 0 || count == 0) {
    return false;
  }
  std::vector<std::uint16_t> kinds(stored, stored + count);
  const auto kind = std::exchange(kinds[0], EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(file.get(), TIFFTAG_EXTRASAMPLES, count, kinds.data());
  return kind == EXTRASAMPLE_ASSOCALPHA;
}

void require_plain_picture(const TiffFile& file) {
  if ((file.field<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0) {
    TiffFile::refuse("its first page is a thumbnail, as in a camera's raw file");
  }
  const auto format = file.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
  if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) {
    TiffFile::refuse("its samples are floats or signed, and so have no set range; use an .npy");
  }
  if (std::uint64_t{file.field<std::uint32_t>(TIFFTAG_TILEWIDTH)} *
          file.field<std::uint32_t>(TIFFTAG_TILELENGTH) >
      limits::image_pixels) {
    TiffFile::refuse("its tiles are past the limit on pixels");
  }
}

}  // namespace

std::int64_t tiff_pixel_count(Bytes bytes) {
  const TiffFile file(bytes);
  const auto side = [&](std::uint32_t tag) {
    return std::min<std::int64_t>(file.field<std::uint32_t>(tag), limits::image_pixels);
  };
  return side(TIFFTAG_IMAGEWIDTH) * side(TIFFTAG_IMAGELENGTH);
}

StoredImage decode_tiff(Bytes bytes) {
  const TiffFile file(bytes);
  const auto width = file.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
  const auto height = file.field<std::uint32_t>(TIFFTAG_IMAGELENGTH);
  require_plain_picture(file);
  StoredImage image{.pixels = allocate_pixels(height, width, 3),
                    .orientation = file.field<std::uint16_t>(TIFFTAG_ORIENTATION)};
  const bool is_premultiplied = keep_stored_colours(file);

  TiffConversion conversion{};
  std::array<char, 1024> message{};
  if (TIFFRGBAImageBegin(&conversion, file.get(), 1, message.data()) == 0) {
    TiffFile::refuse(message.data());
  }
  const AtExit end([&] { TIFFRGBAImageEnd(&conversion); });
  if (conversion.isContig == 0 && conversion.photometric == PHOTOMETRIC_MINISWHITE) {
    TiffFile::refuse(
        "it has inverted grey and alpha in separate planes");  // libtiff would not invert it.
  }
  // libtiff would mirror the picture, but it cannot turn one.
  conversion.orientation = conversion.req_orientation = ORIENTATION_TOPLEFT;
  conversion.put_row_by_row();
  Tensor raster = allocate_pixels(height, width, 4);
  auto* const rgba = reinterpret_cast<std::uint32_t*>(raster.bytes().data());
  if (TIFFRGBAImageGet(&conversion, rgba, width, height) == 0 || !file.fault().empty()) {
    TiffFile::refuse(file.fault());
  }

  std::uint8_t* target = image.pixels.values<std::uint8_t>().data();
  for (const std::uint32_t pixel : std::span(rgba, raster.size() / 4)) {
    const std::uint32_t alpha = TIFFGetA(pixel);
    for (const std::uint32_t level : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)}) {
      *target++ = is_premultiplied && alpha != 0 ? std::min(255 * level / alpha, 255U) : level;
    }
  }
  return image;
}

}  // namespace stagewise::io
