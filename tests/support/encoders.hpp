#pragma once

#include <string>

#include <stagewise/tensor.hpp>

/// Image files for the tests, from uint8 pixels of shape [height, width, channels].
namespace stagewise::test {

/// Grey, RGB or CMYK by the number of channels. `exif` is a whole APP1 segment, of any kind.
std::string encode_jpeg(const Tensor& pixels, bool progressive = false,
                        const std::string& exif = "");

/// Grey, grey with alpha, RGB or RGBA; or indices into a palette of RGB `colours`. With uint16
/// pixels, the file has 16 bits.
std::string encode_png(const Tensor& pixels, const Tensor& colours = {});

}  // namespace stagewise::test
