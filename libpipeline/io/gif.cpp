#include <gif_lib.h>

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/non_copyable.hpp"
#include "libpipeline/io/byte_stream.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {
namespace {

/// A file that has been read up to the pixels of its first frame.
class GifReader : NonCopyable {
 public:
  explicit GifReader(Bytes bytes) : stream_{bytes} {
    int error = 0;
    file_.reset(DGifOpen(&stream_, read_next, &error));
    if (!file_) {
      refuse(error);
    }
    for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != IMAGE_DESC_RECORD_TYPE;) {
      require(DGifGetRecordType(file_.get(), &record));
      if (record == EXTENSION_RECORD_TYPE) {
        read_extension();
      } else if (record == TERMINATE_RECORD_TYPE) {
        refuse(D_GIF_ERR_NO_IMAG_DSCR);
      }
    }
    require(DGifGetImageDesc(file_.get()));
  }

  /// The canvas grows to hold a frame that reaches past it.
  std::int64_t height() const { return std::max(file_->SHeight, frame().Top + frame().Height); }
  std::int64_t width() const { return std::max(file_->SWidth, frame().Left + frame().Width); }

  Tensor read_pixels() {
    if (frame().Width == 0 || frame().Height == 0) {
      refuse(D_GIF_ERR_NO_IMAG_DSCR);
    }
    Tensor pixels = allocate_pixels(height(), width(), 3);
    std::uint8_t* const canvas = pixels.values<std::uint8_t>().data();
    for (std::int64_t pixel = 0; pixel < pixels.size() / 3; ++pixel) {
      paint(canvas + 3 * pixel, std::max(control_.TransparentColor, 0));
    }
    // The first row and the step of each pass over the rows.
    using Passes = std::vector<std::pair<int, int>>;
    const Passes passes =
        frame().Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}};
    std::vector<GifPixelType> indices(frame().Width);
    for (const auto& [first, step] : passes) {
      for (std::int64_t row = first; row < frame().Height; row += step) {
        require(DGifGetLine(file_.get(), indices.data(), frame().Width));
        std::uint8_t* const start = canvas + 3 * ((frame().Top + row) * width() + frame().Left);
        for (std::size_t column = 0; column < indices.size(); ++column) {
          paint(start + 3 * column, indices[column]);
        }
      }
    }
    return pixels;
  }

 private:
  static int read_next(GifFileType* file, GifByteType* target, int wanted) {
    return static_cast<int>(ByteStream::of(file->UserData).read(target, wanted));
  }

  [[noreturn]] void refuse(int error) const {
    const bool is_at_end = stream_.position == std::ssize(stream_.bytes);
    const char* const cause = is_at_end ? "the file is truncated" : GifErrorString(error);
    fail("cannot decode the GIF image: {}", cause != nullptr ? cause : "the file is damaged");
  }

  void require(int status) const {
    if (status == GIF_ERROR) {
      refuse(file_->Error);
    }
  }

  const GifImageDesc& frame() const { return file_->Image; }

  void read_extension() {
    int kind = 0;
    GifByteType* block = nullptr;
    require(DGifGetExtension(file_.get(), &kind, &block));
    if (kind == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
      DGifExtensionToGCB(block[0], block + 1, &control_);
    }
    while (block != nullptr) {
      require(DGifGetExtensionNext(file_.get(), &block));
    }
  }

  /// Without a palette the index is a grey level, and one past the palette's end is black.
  void paint(std::uint8_t* rgb, int index) const {
    const ColorMapObject* const palette =
        frame().ColorMap != nullptr ? frame().ColorMap : file_->SColorMap;
    const auto grey = static_cast<GifByteType>(palette == nullptr ? index : 0);
    const GifColorType colour = palette != nullptr && index < palette->ColorCount
                                    ? palette->Colors[index]
                                    : GifColorType{grey, grey, grey};
    rgb[0] = colour.Red;
    rgb[1] = colour.Green;
    rgb[2] = colour.Blue;
  }

  ByteStream stream_;
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> file_{
      nullptr, [](GifFileType* file) { DGifCloseFile(file, nullptr); }};
  GraphicsControlBlock control_{.TransparentColor = NO_TRANSPARENT_COLOR};
};

}  // namespace

std::int64_t gif_pixel_count(Bytes bytes) {
  const GifReader reader(bytes);
  return reader.height() * reader.width();
}

StoredImage decode_gif(Bytes bytes) {
  return {GifReader(bytes).read_pixels()};
}

}  // namespace stagewise::io
