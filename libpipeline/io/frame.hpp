#pragma once

#include <optional>

#include <stagewise/tensor.hpp>

#include "libpipeline/io/bytes.hpp"

/// A frame of video as a file: binary PPM, which is three lines of text and then RGB pixels. ffmpeg
/// writes frames so, and so they reach a pipeline that decodes its pictures itself.
namespace stagewise::io {

struct FrameHeader {
  /// Nothing unless the bytes start with a whole one, spelled as ffmpeg spells it.
  static std::optional<FrameHeader> parse(Bytes bytes);
  std::string text() const;

  static constexpr std::size_t longest = 32;

  std::int64_t height = 0;
  std::int64_t width = 0;
};

/// From uint8 [height, width, 3] to the uint8 [?] of a file.
Tensor encode_frame(const Tensor& pixels);

}  // namespace stagewise::io
